#include "daemon/responses_api/chains.h"

#include <algorithm>
#include <ranges>

#include "daemon/responses_api/responses.h"

namespace hearth::api::responses {

Result<Chains::Link*> Chains::find(const session::StoredResponses& store, const std::string& tenant,
                                   const std::string& id) {
  // What parsed JSON takes beside its text, roughly.
  constexpr std::size_t link_overhead = 2048;
  if (const auto known = links_.find({id, tenant}); known != links_.end()) {
    return &known->second;
  }
  HEARTH_ASSIGN(const session::StoredResponse stored, store.find(tenant, id));
  HEARTH_ASSIGN(json::Document input, json::Document::parse(stored.input));
  // The rest of the body repeats the instructions and the tools, and is not worth keeping.
  HEARTH_ASSIGN(const json::Document body, json::Document::parse(stored.body));
  const std::string items = body["output"].dump();
  HEARTH_ASSIGN(json::Document output, json::Document::parse(items));
  Link link{stored.previous_id, std::move(input), std::move(output),
            stored.input.size() + items.size() + link_overhead};
  bytes_ += link.bytes;
  return &links_.emplace(std::pair(id, tenant), std::move(link)).first->second;
}

// The chains that were read longest ago go first, and the last one stays whatever its size.
void Chains::make_room() {
  constexpr std::size_t most_bytes = std::size_t{32} << 20U;
  if (bytes_ <= most_bytes) {
    return;
  }
  std::vector<decltype(links_)::iterator> by_age;
  for (auto link = links_.begin(); link != links_.end(); ++link) {
    by_age.push_back(link);
  }
  std::ranges::sort(by_age, {}, [](const auto& link) { return link->second.last_read; });
  for (const auto& link : by_age) {
    if (bytes_ > most_bytes / 4 * 3 && link->second.last_read != reads_) {
      bytes_ -= link->second.bytes;
      links_.erase(link);
    }
  }
}

Status Chains::read(const session::StoredResponses& store, const std::string& tenant, std::string_view id,
                    session::Conversation& conversation) {
  const std::scoped_lock lock(mutex_);
  if (const std::uint64_t erasures = store.erasures(); std::exchange(erasures_seen_, erasures) != erasures) {
    links_.clear();
    bytes_ = 0;
  }
  make_room();
  ++reads_;
  std::vector<const Link*> chain;
  for (std::string next(id); !next.empty(); next = chain.back()->previous_id) {
    const Result<Link*> link = find(store, tenant, next);
    if (!link.ok()) {
      return fail(link.error().code, "previous_response_id: {}", link.error().message);
    }
    (*link)->last_read = reads_;
    chain.push_back(*link);
  }
  for (const Link* link : std::views::reverse(chain)) {
    read_items(link->input.root(), conversation);
    read_items(link->output.root(), conversation);
  }
  return {};
}

}  // namespace hearth::api::responses
