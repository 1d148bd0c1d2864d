#include "session/types/records.h"

namespace hearth::session {

Hash entry_id(const Hash& parent, const Hash& key, EntryKind kind, const Tokens& tokens) {
  // The same words may be sampled as different tokens.
  return kind == EntryKind::reply ? chain(chain(parent, key), hash_bytes(std::as_bytes(std::span(tokens))))
                                  : chain(parent, key);
}

TokenTotals& operator+=(TokenTotals& sum, const TokenTotals& part) {
  // Doubles hold counts exactly up to 2^53.
  std::vector<double> amounts;
  for_each_total(part, [&](std::string_view /*name*/, auto amount) { amounts.push_back(static_cast<double>(amount)); });
  auto next = amounts.begin();
  for_each_total(
      sum, [&]<typename Amount>(std::string_view /*name*/, Amount& amount) { amount += static_cast<Amount>(*next++); });
  return sum;
}

}  // namespace hearth::session
