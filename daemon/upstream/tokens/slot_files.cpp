#include "daemon/upstream/tokens/slot_files.h"

#include <algorithm>

#include "base/log.h"
#include "daemon/upstream/tokens/llama_routes.h"

namespace hearth::upstream {
namespace {

constexpr std::int64_t list_version = 1;
// llama-server cannot be asked to delete a file, so their names are used again.
constexpr std::uint32_t files_on_a_server = 32;
// A save writes the whole slot, so it waits until this many tokens, and a sixteenth of the prompt, are unsaved.
constexpr std::size_t least_unsaved = 128;
// The opening of the reply is left out of the key, since the next prompt may word it differently.
constexpr std::size_t opening_tokens = 16;

std::string key_of(const Hash& cache_namespace, TokenSpan tokens) {
  return chain(cache_namespace, hash_bytes(std::as_bytes(tokens))).hex();
}

// The models behind one router have slots of their own, and must never be given each other's files.
std::string server_name(const Link& link, const ServerFacts& facts) {
  return facts.routed_name.empty() ? link.address().name : link.address().name + " " + facts.routed_name;
}

// The idle slot that has gone longest without a request.
std::int64_t spare_slot(Link& link, const ServerFacts& facts, const Cancellation& cancellation) {
  const auto slots = link.ask(llama_get("/slots", facts), cancellation);
  std::vector<json::Field> listed = slots.ok() ? slots->root().items() : std::vector<json::Field>();
  const auto spare = std::ranges::min_element(listed, {}, [](const json::Field& slot) {
    return std::pair(slot["is_processing"].flag(), slot["id_task"].integer().value_or(-1));
  });
  return spare == listed.end() ? 0 : (*spare)["id"].integer(0).value_or(0);
}

}  // namespace

SlotFiles::SlotFiles(std::filesystem::path list, const Clock& clock) : list_(std::move(list)), clock_(clock) {
  const auto document = json::Document::parse(read_file(list_).value_or(""));
  if (!document.ok() || (*document)["version"].integer() != list_version) {
    return;
  }
  for (const json::Field& file : (*document)["files"].items()) {
    files_.push_back({.server = file["server"].string(),
                      .number = read_count(file["number"]).value_or(0),
                      .owner = file["owner"].string(),
                      .until = Time(Duration(file["until"].integer().value_or(0))),
                      .tokens = read_count(file["tokens"]).value_or(0),
                      .key = file["key"].string()});
  }
}

void SlotFiles::put(const File& file) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(files_, [&](const File& old) { return old.server == file.server && old.number == file.number; });
  files_.push_back(file);
  const auto listed = json::Array::of(files_, [](const File& each) {
    return json::Object()
        .set("server", each.server)
        .set("number", each.number)
        .set("owner", each.owner)
        .set("until", each.until.time_since_epoch().count())
        .set("tokens", each.tokens)
        .set("key", each.key);
  });
  const auto document = json::Object().set("version", list_version).set("files", listed);
  if (const Status written = write_file_atomically(list_, document.str()); !written.ok()) {
    log::warning("{}", written.error().message);
  }
}

std::optional<SlotFiles::File> SlotFiles::find(const Link& link, const ServerFacts& facts, const Hash& cache_namespace,
                                               TokenSpan prompt) const {
  const std::scoped_lock lock(mutex_);
  std::optional<File> best;
  for (const File& file : files_) {
    if (file.server == server_name(link, facts) && file.tokens > (best ? best->tokens : 0) &&
        file.tokens <= prompt.size() && file.key == key_of(cache_namespace, prompt.first(file.tokens))) {
      best = file;
    }
  }
  return best;
}

Result<json::Document> SlotFiles::act(Link& link, const ServerFacts& facts, std::int64_t slot, std::string_view action,
                                      std::uint32_t number, const Cancellation& cancellation) const {
  // Several daemons and servers may share the folder.
  const std::string sharer = chain(hash_text(list_.string()), server_name(link, facts)).hex().substr(0, 12);
  return link.ask(slot_request(facts, slot, action, fmt::format("hearth-{}-{}.bin", sharer, number)), cancellation);
}

std::optional<std::int64_t> SlotFiles::restore(Link& link, const ServerFacts& facts, const File& file,
                                               const Cancellation& cancellation) {
  const std::int64_t slot = spare_slot(link, facts, cancellation);
  const auto restored = act(link, facts, slot, "restore", file.number, cancellation);
  if (restored.ok()) {
    return slot;
  }
  if (restored.error().code == ErrorCode::invalid) {
    log::warning("a saved slot could not be restored: {}", restored.error().message);
    put({.server = file.server, .number = file.number});
  }
  return std::nullopt;
}

std::uint32_t SlotFiles::take_number(const std::string& server) {
  const std::scoped_lock lock(mutex_);
  std::uint32_t count = 0;
  File* weakest = nullptr;
  for (File& file : files_) {
    count += file.server == server ? 1 : 0;
    weakest = file.server == server && (weakest == nullptr || file.until < weakest->until) ? &file : weakest;
  }
  if (weakest == nullptr || (count < files_on_a_server && weakest->until > clock_.now())) {
    weakest = &files_.emplace_back(File{.number = count});
  }
  // Another request that ends now must not be given it too.
  *weakest = {.server = server, .number = weakest->number, .until = Time::max()};
  return weakest->number;
}

void SlotFiles::keep(Link& link, const ServerFacts& facts, std::int64_t slot, const Hash& cache_namespace,
                     TokenSpan prompt, const std::string& owner, Time until) {
  const TokenSpan keyed = prompt.first(prompt.size() - std::min(prompt.size(), opening_tokens));
  std::optional<File> held = find(link, facts, cache_namespace, prompt);
  const std::size_t unsaved = keyed.size() - std::min<std::size_t>(keyed.size(), held ? held->tokens : 0);
  if (held) {
    held->until = std::max(held->until, until);
  }
  if (unsaved < std::max(least_unsaved, keyed.size() / 16)) {
    if (held) {
      put(*held);
    }
    return;
  }
  const std::string server = server_name(link, facts);
  const bool outgrown = held && held->owner == owner;
  File file{.server = server, .number = outgrown ? held->number : take_number(server)};
  const auto saved = act(link, facts, slot, "save", file.number, Cancellation());
  // Another request may have cleared the slot first.
  if (saved.ok() && read_count((*saved)["n_saved"]) >= prompt.size()) {
    file.owner = owner;
    file.until = outgrown ? held->until : until;
    file.tokens = static_cast<std::uint32_t>(keyed.size());
    file.key = key_of(cache_namespace, keyed);
  }
  put(file);
}

void SlotFiles::erase(Link& link, const ServerFacts& facts, const std::string& owner) {
  std::vector<File> owned;
  {
    const std::scoped_lock lock(mutex_);
    std::ranges::copy_if(files_, std::back_inserter(owned), [&](const File& file) {
      return file.owner == owner && file.server == server_name(link, facts);
    });
  }
  const Cancellation never;
  for (const File& file : owned) {
    // An empty slot is written over it.
    const std::int64_t slot = spare_slot(link, facts, never);
    if (!act(link, facts, slot, "erase", file.number, never).ok() ||
        !act(link, facts, slot, "save", file.number, never).ok()) {
      log::warning("a slot file of {} is still on {}", owner, file.server);
    }
    put({.server = file.server, .number = file.number});
  }
}

}  // namespace hearth::upstream
