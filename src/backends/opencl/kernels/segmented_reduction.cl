// Work-group reductions of many segments at once. A segment is the elements that reduce to one result, such as a row of
// a softmax. Several work items share it: each reduces its own elements serially, and then they combine their results
// by a tree reduction in local memory. The order depends on the shape alone, so every run gives the same bits.
//
// A work group holds as many segments as fit, laid out so that loads coalesce. With 8 work items, and 4 to a segment:
//
//   local id                                               0 1 2 3 4 5 6 7
//   segment, if its elements are neighbours (spacing 1)    a a a a b b b b
//   segment, if the segments are neighbours (spacing 2)    a b a b a b a b
//
// The including file defines the type `Total`, and the function `merge` that combines two.

#include "subgroups.cl"

/// The operands of both indexers are the output and the input. `outer` goes from segment to segment, and `inner` within
/// one.
#define SEGMENT_ARGUMENTS Indexer outer, Indexer inner, Segments segments

/// The segment that this work item shares.
typedef struct {
  int rank;    // This work item's number among those that share it.
  int length;  // 0 for the spare work items of the last work group.
  int y;       // Where it starts.
  int x;
  bool writes_result;
} Segment;

INLINE int rank_in_segment(Segments segments) {
  return item_in_group() / segments.spacing % segments.items;
}

INLINE int index_of_segment(Segments segments) {
  const int id = item_in_group();
  return get_group_id(0) * (GROUP_SIZE / segments.items) +
         (segments.spacing == 1 ? id / segments.items : id % segments.spacing);
}

INLINE Segment segment_of(const Indexer* outer, Segments segments) {
  const int rank = rank_in_segment(segments);
  const int index = index_of_segment(segments);
  const Place place = locate(outer, index);
  return (Segment){rank, index < segments.count ? segments.length : 0, place.at[0], place.at[1],
                   index < segments.count && rank == 0};
}

/// Loops over this work item's elements. In the body, `element` is the position in the segment, and `y_at` and `x_at`
/// are the offsets.
#define FOR_EACH_ELEMENT(body)                                                            \
  for (int element = segment.rank; element < segment.length; element += segments.items) { \
    const Place place = locate(&inner, element);                                          \
    const int y_at = segment.y + place.at[0];                                             \
    const int x_at = segment.x + place.at[1];                                             \
    body;                                                                                 \
  }

/// The tree reduction. It has barriers, so every work item of the work group must call it. Each gets its segment's
/// result.
INLINE Total reduce_segment(local Total* shared, Segments segments, Segment segment, int operation, Total own) {
  const int id = item_in_group();
#ifdef shuffle_in_subgroup
  // The same tree, as a butterfly: both of a pair merge, so all end with the result, whatever a subgroup's size is.
  int apart = segments.items / 2 * segments.spacing;
  for (; apart >= max(shuffle_reach(), segments.spacing); apart /= 2) {
    shared[id] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    own = merge(operation, own, READ_NOW(Total, &shared[id ^ apart]));
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  for (; apart >= segments.spacing; apart /= 2) {
    own = merge(operation, own, shuffle_in_subgroup(own, apart));
  }
  return own;
#else
  shared[id] = own;
  for (int apart = segments.items / 2; apart > 0; apart /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (segment.rank < apart) {
      shared[id] = merge(operation, shared[id], shared[id + apart * segments.spacing]);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  const Total result = READ_NOW(Total, &shared[id - segment.rank * segments.spacing]);
  barrier(CLK_LOCAL_MEM_FENCE);
  return result;
#endif
}
