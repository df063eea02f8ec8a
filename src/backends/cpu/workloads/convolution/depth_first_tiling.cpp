#include "backends/cpu/workloads/convolution/depth_first_tiling.h"

#include <vector>

#include "backends/cpu/workloads/convolution/convolution_methods.h"
#include "backends/cpu/workloads/convolution/window_reader.h"
#include "backends/cpu/workloads/denormals.h"
#include "backends/cpu/workloads/elementwise/regions.h"
#include "backends/cpu/workloads/partial_workloads.h"
#include "core/raw_bytes.h"
#include "graph/region.h"

namespace tercel::cpu {
namespace {

/// One layer of a chain.
struct Link {
  Offer offer;
  TensorInfo output;
  bool is_elementwise = false;
  WindowAxis height = {};
  int64_t input_lines = 0;  ///< In each image.
  size_t other_inputs = 0;
  size_t packings = 0;
  int64_t task_lines = 0;    ///< How many it makes at a time.
  int64_t buffer_lines = 0;  ///< Of its output. The last link has no line buffer.
  int64_t scratch_offset = 0;
  int64_t buffer_offset = 0;  ///< Within a thread's line buffers.

  int64_t lines() const { return output.shape[1]; }
  int64_t pixel_bytes() const { return output.channels() * static_cast<int64_t>(size_of(output.type)); }

  /// The lines of the input under these of the output, which are in one image.
  Span input_of(Span range) const {
    const int64_t image = range.first / lines();
    const auto inside = [&](int64_t line, int64_t reach) {
      const int64_t y = (line - image * lines()) * height.stride - height.pad_before + reach;
      return image * input_lines + std::clamp<int64_t>(y, 0, input_lines);
    };
    return {inside(range.first, 0), inside(range.end - 1, height.span())};
  }
};

struct ChainPlan {
  std::vector<Link> links;
  int64_t threads;
  int64_t scratch_bytes = 0;  ///< The links' own, which the line buffers follow.
  int64_t buffer_bytes = 0;   ///< For each thread.
};

/// Each task asks the last link for a few lines, and each link asks the one before for the lines that its line buffer
/// lacks. So a thread that takes neighbouring tasks makes no line twice.
class DepthFirstChain final : public BaseWorkload<QueueOf<RegionDescriptor>> {
 public:
  DepthFirstChain(Queue queue, std::shared_ptr<const ChainPlan> plan)
      : BaseWorkload(std::move(queue)), plan_(std::move(plan)), made_(plan_->threads * kProgressStride) {
    const ITensorHandle* input = data_.inputs[0];
    auto other = data_.inputs.begin() + 1;
    auto packed = data_.packed.begin();
    for (const Link& link : plan_->links) {
      QueueDescriptor own{.inputs = {input}, .outputs = {keep<PassthroughTensorHandle>(link.output, nullptr)}};
      for (size_t count = 0; count < link.other_inputs; ++count) {
        own.inputs.push_back(other != data_.inputs.end() ? *other++ : nullptr);
      }
      while (own.packed.size() < link.packings) {
        own.packed.push_back(*packed++);
      }
      if (const auto bytes = link.offer.scratch_bytes; bytes != 0) {
        own.scratch = keep<SubTensorHandle>(raw_bytes(bytes), *data_.scratch, link.scratch_offset, bytes);
      }
      input = own.outputs[0];
      workloads_.push_back(link.offer.make_workload(std::move(own)));
      layers_.push_back(&dynamic_cast<ILineWorkload&>(*workloads_.back()));
    }
  }

  void replace_input(size_t index, const ITensorHandle& handle) override {
    BaseWorkload::replace_input(index, handle);
    size_t link = 0;
    for (; index > plan_->links[link].other_inputs; ++link) {
      index -= plan_->links[link].other_inputs;
    }
    workloads_[link]->replace_input(index, handle);
  }

  void execute(IScheduler& scheduler) override {
    const Link& last = plan_->links.back();
    const int64_t per_image = ceil_div(last.lines(), last.task_lines);
    std::ranges::fill(made_, Span());
    std::ranges::for_each(layers_, &ILineWorkload::begin_lines);
    scheduler.parallel_for(last.output.shape[0] * per_image, [&](int64_t task, int thread) {
      const int64_t y = task % per_image * last.task_lines;
      const int64_t first = task / per_image * last.lines() + y;
      run(plan_->links.size() - 1, {first, first + std::min(last.task_lines, last.lines() - y)},
          rows_from(write_bytes(*data_.outputs[0]), first * last.output.shape[2]), thread);
    });
  }

 private:
  static constexpr int64_t kProgressStride = 12;  // Keeps each thread's spans on cache lines of their own.

  template <typename Handle, typename... Arguments>
  ITensorHandle* keep(const Arguments&... arguments) {
    return handles_.emplace_back(new Handle(arguments...)).get();
  }

  Rows<uint8_t> line_buffer_of(const Link& link, int thread) const {
    uint8_t* buffers = static_cast<uint8_t*>(data_.scratch->map_for_writing()) + plan_->scratch_bytes;
    return {buffers + thread * plan_->buffer_bytes + link.buffer_offset, link.pixel_bytes()};
  }

  void run(size_t index, Span lines, Rows<uint8_t> output, int thread) {
    LineRange range{lines.first, lines.end - lines.first, read_bytes(*data_.inputs[0]), kWholeInput, output, thread};
    if (index > 0) {
      const Link& before = plan_->links[index - 1];
      fill_line_buffer(index - 1, plan_->links[index].input_of(lines), thread);
      range.input = {line_buffer_of(before, thread).data, before.pixel_bytes()};
      range.buffer_lines = before.buffer_lines;
    }
    layers_[index]->execute_lines(range);
  }

  void fill_line_buffer(size_t index, Span needed, int thread) {
    const Link& link = plan_->links[index];
    Span& made = made_[thread * kProgressStride + index];
    if (needed.first < std::max(made.first, made.end - link.buffer_lines) || needed.first > made.end) {
      made = {needed.first, needed.first};
    }
    while (made.end < needed.end) {
      const int64_t place = made.end % link.buffer_lines;
      const int64_t count = std::min({needed.end - made.end, link.task_lines, link.buffer_lines - place});
      run(index, {made.end, made.end + count}, rows_from(line_buffer_of(link, thread), place * link.output.shape[2]),
          thread);
      made.end += count;
    }
  }

  std::shared_ptr<const ChainPlan> plan_;
  std::vector<std::unique_ptr<ITensorHandle>> handles_;
  std::vector<std::unique_ptr<IWorkload>> workloads_;
  std::vector<ILineWorkload*> layers_;
  std::vector<Span> made_;  // For each thread and link, the lines that have gone through its line buffer.
};

int64_t task_lines_of(const TensorInfo& output, const Target& target) {
  const Shape& shape = output.shape;
  return std::min(cost::chain_task_lines(shape[0] * shape[1], shape[2], target.threads), shape[1]);
}

/// The request has the method that the node was placed with.
std::optional<Link> link_of(const Request& request, std::span<const Link> before) {
  const TensorInfo& input = request.input();
  const TensorInfo& output = request.output();
  if (output.rank() != 4 || input.elements() == 0) {
    return std::nullopt;
  }
  // Elementwise nodes may only lead up to the first layer. After a layer, a region takes them as its epilogue.
  if (request.node.placement.offer.region_role == RegionRole::Elementwise &&
      (before.empty() || (before.back().is_elementwise && input.shape == output.shape))) {
    const std::array nodes{&request.node};
    const Node alone = region_of(request.graph, nodes);
    return Link{
        offer_program({request.graph, alone, Method::Any, request.target}, nodes), output, true, {}, output.shape[1]};
  }
  const auto* convolution = request.node.as<ConvolutionDescriptor>();
  const bool has_bytes = size_of(input.type) == 1 && size_of(output.type) == 1;
  if (convolution == nullptr || (!is_float(input.type) && !has_bytes)) {
    return std::nullopt;
  }
  const WindowGeometry geometry(convolution->window, input.shape, output.shape);
  const auto link_by = [&](Offer offer) {
    return Link{std::move(offer), output, false, geometry.axes[1], geometry.input[1]};
  };
  // Only a window's reader can look into a line buffer. A 1x1 depthwise layer treats its image as one long line.
  if (request.method == Method::Pointwise || request.method == Method::IndirectGemm) {
    return link_by(offer_as_product(request, Method::IndirectGemm, *convolution, geometry));
  }
  if (request.method == Method::Planar) {
    return link_by(offer_planar_lines(request, *convolution, geometry, task_lines_of(output, request.target)));
  }
  if ((request.method != Method::Depthwise && request.method != Method::NarrowGroups) || is_pointwise(geometry)) {
    return std::nullopt;
  }
  if (!has_bytes) {
    return link_by(offer_depthwise(request, *convolution, geometry));
  }
  if (fits_integer_depthwise(request, geometry)) {
    return link_by(offer_integer_depthwise(request, *convolution, geometry));
  }
  return std::nullopt;
}

/// What the cost model weighs. float16 counts as float32, so that a model has the same chains in either precision.
int64_t weighed_bytes(const TensorInfo& tensor) {
  return static_cast<int64_t>(tensor.bytes()) * (tensor.type == DataType::Float16 ? 2 : 1);
}

/// As many of the nodes as gain by being in one chain.
std::vector<Link> choose_links(const Graph& graph, std::span<const Node* const> nodes, const Target& target) {
  std::vector<Link> links;
  int64_t weight_bytes = 0;
  const auto is_small = [&](const TensorInfo& tensor) {
    return cost::stays_in_cache(weighed_bytes(tensor), target.cache_bytes);
  };
  double overlap = 0;  // Lines that two threads both make, in lines of the last link.
  for (const Node* node : nodes.first(std::min<size_t>(nodes.size(), cost::kMostChainedLayers))) {
    if (links.empty() && is_small(graph.info(node->outputs[0]))) {
      break;
    }
    std::optional<Link> link = link_of({graph, *node, method_named(node->placement.offer.method), target}, links);
    if (!link) {
      break;
    }
    for (const Packing& packing : link->offer.packings) {
      weight_bytes += static_cast<int64_t>(packing.bytes);
    }
    const WindowAxis& height = link->height;
    if (!links.empty()) {
      overlap = (overlap + static_cast<double>(std::max<int64_t>(height.span() - height.stride, 0))) /
                static_cast<double>(height.stride);
    }
    const int64_t all_lines = link->output.shape[0] * link->lines();
    const int64_t thread_lines = all_lines / target.threads;
    link->task_lines = task_lines_of(link->output, target);
    const auto thread_bytes = weighed_bytes(graph.info(nodes[0]->outputs[0])) / target.threads;
    const double least_lines = overlap * cost::least_lines_per_repeated_line(thread_bytes, target.cache_bytes);
    if (weight_bytes > cost::most_chain_weight_bytes(target.cache_bytes) ||
        thread_lines < cost::kLeastChainTasksPerThread * link->task_lines ||
        (target.threads > 1 && static_cast<double>(thread_lines) < least_lines) ||
        (!links.empty() && link->input_lines < cost::kLeastWindowsPerImage * height.span())) {
      break;
    }
    link->other_inputs = node->inputs.size() - 1;
    link->packings = link->offer.packings.size();
    links.push_back(std::move(*link));
    // End the chain at a bottleneck: that tensor is cheap to store, and the next chain can then fuse the expansion
    // after it.
    if (is_small(links.back().output) ||
        (links.size() > 2 && links.back().output.channels() < links[links.size() - 2].output.channels())) {
      break;
    }
  }
  return links;
}

}  // namespace

std::optional<ChainOffer> offer_depth_first(const Graph& graph, std::span<const Node* const> nodes,
                                            const Target& target) {
  std::vector<Link> links = choose_links(graph, nodes, target);
  if (links.size() < 2 || links.back().is_elementwise) {
    return std::nullopt;
  }
  const auto plan = std::make_shared<ChainPlan>(ChainPlan{std::move(links), target.threads});
  Offer offer{.method = "depth_first", .strided_inputs = {0}, .strided_outputs = true};
  size_t earlier_inputs = 0;
  for (Link& link : plan->links) {
    offer.method +=
        (&link == plan->links.data() ? ": " : ", ") + nodes[&link - plan->links.data()]->placement.offer.method;
    for (size_t input = 1; input <= link.other_inputs; ++input) {
      if (link.offer.strided_inputs.contains(input)) {
        offer.strided_inputs.insert(earlier_inputs + input);
      }
    }
    for (Packing& packing : std::exchange(link.offer.packings, {})) {
      packing.input += earlier_inputs;
      offer.packings.push_back(std::move(packing));
    }
    earlier_inputs += link.other_inputs;
    link.scratch_offset = plan->scratch_bytes;
    plan->scratch_bytes += round_up(static_cast<int64_t>(link.offer.scratch_bytes), 64);
    if (&link != &plan->links.back()) {
      const Link& next = (&link)[1];
      link.buffer_lines = (next.task_lines - 1) * next.height.stride + next.height.span();
      link.buffer_offset = plan->buffer_bytes;
      plan->buffer_bytes += round_up(link.buffer_lines * link.output.shape[2] * link.pixel_bytes(), 64);
    }
  }
  offer.scratch_bytes = static_cast<size_t>(plan->scratch_bytes + checked_mul(plan->buffer_bytes, target.threads));
  const Node chain = region_of(graph, nodes.first(plan->links.size()));
  offer.make_workload = offer_of<DepthFirstChain>(offer.method, *chain.as<RegionDescriptor>(), plan).make_workload;
  flush_denormals_in(offer);
  return ChainOffer{plan->links.size(), std::move(offer)};
}

}  // namespace tercel::cpu
