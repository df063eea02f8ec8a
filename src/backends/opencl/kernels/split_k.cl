// Split-K. Where there are too few tiles to fill the device, several work groups share a tile's depth. Each writes its
// partial sums, and then one adds them in order: with PTX the last to finish, and otherwise one of a second launch.

#include "intrinsics.cl"

/// Whether this work group is the one that adds them up. All of it must call this, once it has written its own.
/// `arrivals` is the tile's counter, and `flag` is any local memory that is done with.
INLINE bool adds_up_splits(const Tiling* tiling, global uint* arrivals, local Vec128* flag) {
#ifdef NVIDIA_PTX
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (get_local_id(0) == 0) {
    *flag = arrives_last(arrivals, tiling->splits.value);
  }
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  return flag[0].x != 0;
#else
  return (tiling->phases & kReduceSplits) != 0;
#endif
}
