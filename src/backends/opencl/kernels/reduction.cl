// Reduce, Softmax and Normalize, on floats.

#include "numbers.cl"
#include "operations.cl"

typedef float Total;

INLINE Total merge(int operation, Total a, Total b) {
  return operation <= kMean                                    ? a + b
         : operation == kProduct                               ? a * b
         : isnan(b) || (operation == kLargest ? b > a : b < a) ? b
                                                               : a;
}

#include "teams.cl"

#define X read1((global Stored*)DATA(x) + x_at, 0)

GROUP_KERNEL(GROUP_SIZE) void reduce(TENSORS(y, x), TEAM_ARGUMENTS, int operation) {
  local Total shared[GROUP_SIZE];
  const Team team = join_team(&groups, teams);
  Total total = operation <= kMean ? 0 : operation == kProduct ? 1 : operation == kLargest ? -INFINITY : INFINITY;
  FOR_EACH_MEMBER(total = merge(operation, total, X))
  total = merge_team(shared, teams, team, operation, total);
  if (team.writes_result) {
    write1(operation == kMean ? total / teams.members : total, (global Stored*)DATA(y) + team.y);
  }
}

GROUP_KERNEL(GROUP_SIZE) void softmax(TENSORS(y, x), TEAM_ARGUMENTS, int takes_logarithm) {
  local Total shared[GROUP_SIZE];
  const Team team = join_team(&groups, teams);
  float peak = -INFINITY;
  FOR_EACH_MEMBER(peak = merge(kLargest, peak, X))
  peak = merge_team(shared, teams, team, kLargest, peak);
  float sum = 0;
  FOR_EACH_MEMBER(sum += exp(X - peak))
  sum = merge_team(shared, teams, team, kSum, sum);
  const float ending = takes_logarithm ? log(sum) : 1 / sum;
  FOR_EACH_MEMBER(write1(takes_logarithm ? X - peak - ending : exp(X - peak) * ending, (global Stored*)DATA(y) + y_at))
}

GROUP_KERNEL(GROUP_SIZE)
void normalise(TENSORS(y, x, gain, shift), TEAM_ARGUMENTS, int subtracts_mean, float epsilon) {
  local Total shared[GROUP_SIZE];
  const Team team = join_team(&groups, teams);
  float sum = 0;
  if (subtracts_mean) {
    FOR_EACH_MEMBER(sum += X)
  }
  const float mean = merge_team(shared, teams, team, kSum, sum) / teams.members;
  float squares = 0;
  FOR_EACH_MEMBER(const float deviation = X - mean; squares = fma(deviation, deviation, squares))
  const float scale = 1 / sqrt(merge_team(shared, teams, team, kSum, squares) / teams.members + epsilon);
  global Stored* gains = OPTIONAL_DATA(gain);
  global Stored* shifts = OPTIONAL_DATA(shift);
  FOR_EACH_MEMBER(const float scaled = (X - mean) * scale * (gains != 0 ? read1(gains + member, 0) : 1);
                  write1(shifts != 0 ? scaled + read1(shifts + member, 0) : scaled, (global Stored*)DATA(y) + y_at))
}
