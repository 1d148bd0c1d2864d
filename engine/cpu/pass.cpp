#include "engine/cpu/pass.h"

namespace hearth::engine::cpu {

void Pass::project(Activations& input, std::initializer_list<Projection> projections) const {
  std::size_t strips = 0;
  for (const Projection& projection : projections) {
    strips += projection.matrix.strips();
  }
  pool.run_ranges(strips, product_parts(), [&](std::size_t begin, std::size_t end, std::uint32_t) {
    // The range counts through the strips of all the matrices.
    std::size_t first = 0;
    for (const auto& [matrix, output] : projections) {
      const std::size_t last = std::min(end, first + matrix.strips());
      for (std::size_t index = std::max(begin, first); index < last; ++index) {
        input.multiply(kernels, matrix, index - first, tokens, output.from(0, (index - first) * tile));
      }
      first += matrix.strips();
    }
  });
}

}  // namespace hearth::engine::cpu
