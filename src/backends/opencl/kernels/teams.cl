// Operations on groups of elements, such as a reduction's. A team of work items shares each group, and joins its
// results in local memory, in an order that depends on the shape alone. The including file defines `Total` and `merge`.

/// Both walks have the output and the input. One goes from group to group, and the other within a group.
#define TEAM_ARGUMENTS Walk groups, Walk members, Teams teams

typedef struct {
  int seat;   // This work item's place in its team.
  int count;  // Of the members, or 0 if the work group has run out of groups.
  int y;      // Where the group starts.
  int x;
  bool writes_result;
} Team;

INLINE Team join_team(const Walk* groups, Teams teams) {
  const int id = get_local_id(0);
  const int seat = id / teams.spacing % teams.size;
  const int group =
      get_group_id(0) * (GROUP_SIZE / teams.size) + (teams.spacing == 1 ? id / teams.size : id % teams.spacing);
  const Place place = locate(groups, group);
  return (Team){seat, group < teams.groups ? teams.members : 0, place.at[0], place.at[1],
                group < teams.groups && seat == 0};
}

/// In the body, `member` is one of this work item's, and `y_at` and `x_at` are its offsets.
#define FOR_EACH_MEMBER(...)                                                \
  for (int member = team.seat; member < team.count; member += teams.size) { \
    const Place place = locate(&members, member);                           \
    const int y_at = team.y + place.at[0];                                  \
    const int x_at = team.x + place.at[1];                                  \
    __VA_ARGS__;                                                            \
  }

/// Every work item of the work group must call this, and gets its team's result.
INLINE Total merge_team(local Total* shared, Teams teams, Team team, int operation, Total own) {
  const int id = get_local_id(0);
  shared[id] = own;
  for (int apart = teams.size / 2; apart > 0; apart /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (team.seat < apart) {
      shared[id] = merge(operation, shared[id], shared[id + apart * teams.spacing]);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  const Total result = READ_NOW(Total, &shared[id - team.seat * teams.spacing]);
  barrier(CLK_LOCAL_MEM_FENCE);
  return result;
}
