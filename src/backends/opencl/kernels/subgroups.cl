// Subgroups: work items that run together, and can trade values with no barrier. The host defines INTEL_SHUFFLES or
// KHRONOS_SHUFFLES where the driver has cl_intel_subgroups or cl_khr_subgroup_shuffle.

#if defined(INTEL_SHUFFLES)
#define shuffle_in_subgroup intel_sub_group_shuffle_xor
#elif defined(KHRONOS_SHUFFLES)
#define shuffle_in_subgroup sub_group_shuffle_xor
#endif

#ifdef shuffle_in_subgroup

/// This work item's number in its work group. A driver may deal local ids out to subgroups in any order, but these
/// numbers are consecutive in each.
INLINE int item_in_group(void) {
  return get_sub_group_id() * get_max_sub_group_size() + get_sub_group_local_id();
}

/// A power of two. Work items whose numbers differ only in lower bits are in one subgroup.
INLINE int shuffle_reach(void) {
  const int size = get_max_sub_group_size();
  return size & -size;
}

#else

INLINE int item_in_group(void) {
  return get_local_id(0);
}

#endif
