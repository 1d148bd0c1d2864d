#include "session/history/branch_builder.h"

#include <algorithm>

#include "session/format/token_gauge.h"
#include "session/history/echo.h"

namespace hearth::session {
namespace {

Hash identity_in_order(const tools::ToolSet& tools) {
  Hash identity;
  for (const tools::ToolRef& tool : tools.all()) {
    identity = chain(identity, tool->definition());
  }
  return identity;
}

// Gives the id and the name of the call that a result answers. If no call has its id, the order decides.
ToolCall call_answered_by(const Message& result, const Entry& above) {
  constexpr std::size_t most_results = 1024;
  std::size_t place = 0;
  const Entry* entry = &above;
  for (; entry->message.role == Role::tool && place < most_results; ++place) {
    entry = entry->above();
  }
  const std::vector<ToolCall>& calls = entry->message.calls;
  if (const auto call = std::ranges::find(calls, result.call_id, &ToolCall::id); call != calls.end()) {
    return {call->id, call->name};
  }
  return place < calls.size() ? ToolCall{calls[place].id, calls[place].name} : ToolCall{result.call_id};
}

// Counts the calls of a branch, less those of its last reply from the one with this id on.
std::size_t calls_before(std::string_view id, const Entry& tip) {
  std::size_t count = 0;
  for (const Entry* entry = &tip; entry != nullptr; entry = entry->above()) {
    const std::vector<ToolCall>& calls = entry->message.calls;
    count +=
        calls.empty()
            ? 0
            : static_cast<std::size_t>(std::ranges::find(calls, std::exchange(id, ""), &ToolCall::id) - calls.begin());
  }
  return count;
}

PromptText render_head(const ChatFormat& format, const HeadLayout& layout, std::string_view preamble, OpenTurn& open) {
  PromptText text;
  open = format.write_head({layout.stable, layout.tools, layout.varying, preamble, layout.instructions_lead}, text);
  return text;
}

std::size_t bytes_of(const std::vector<tools::ToolRef>& tools) {
  std::size_t bytes = 0;
  for (const tools::ToolRef& tool : tools) {
    bytes += tool->definition().size();
  }
  return bytes;
}

}  // namespace

EntryRef make_reply_entry(const History& history, const EntryRef& above, Message message, Tokens tokens) {
  const Hash id = entry_id(above->id, exact_key(message), EntryKind::reply, tokens);
  return std::make_shared<const Entry>(EntryRecord{.id = id,
                                                   .parent = above->id,
                                                   .session = above->session,
                                                   .kind = EntryKind::reply,
                                                   .message = std::move(message),
                                                   .tokens = std::move(tokens),
                                                   .render_id = above->render_id,
                                                   .open_turn = Role::assistant,
                                                   .first_request_keys = above->first_request_keys,
                                                   .rules = history.rules()},
                                       above, history.clients());
}

BranchBuilder::BranchBuilder(History& history, const ChatModel& model, BranchSettings settings, EntryRef base)
    : history_(history), model_(model), settings_(std::move(settings)), tip_(std::move(base)) {}

bool BranchBuilder::take_stored(const Hash& id) {
  EntryRef stored = tip_is_stored_ ? history_.find(id) : nullptr;
  if (!stored) {
    return false;
  }
  tip_ = std::move(stored);
  return true;
}

std::optional<Error> BranchBuilder::find_overflow(const PromptText& text) const {
  if (encoded_bytes_ + text.size() <= always_counted_bytes || settings_.context_tokens == 0 || model_.is_hosted()) {
    return std::nullopt;
  }
  const Status fits =
      TokenGauge(*model_.tokenizer, settings_.context_tokens, tip_ ? tip_->end() : 0).add(text).verdict();
  return fits ? std::nullopt : std::optional(fits.error());
}

Tokens BranchBuilder::encode(const PromptText& text) {
  if (is_overlong_) {
    return {};
  }
  refusal_ = refusal_ ? refusal_ : text.refusal();
  if (const std::optional<Error> overflow = find_overflow(text)) {
    refusal_ = refusal_ ? refusal_ : overflow;
    is_overlong_ = true;
    // The planner compares renderings by their sizes, so this one must still look too long.
    return Tokens((2 * std::size_t{settings_.context_tokens}) + 1);
  }
  encoded_bytes_ += text.size();
  return model_.encode(text);
}

void BranchBuilder::add(EntryRecord record) {
  record.parent = tip_ ? tip_->id : Hash();
  record.session = settings_.session;
  record.first_request_keys = settings_.first_request_keys;
  record.rules = history_.rules();
  record.render_id = model_.render_id;
  tip_ = std::make_shared<const Entry>(std::move(record), tip_, history_.clients());
  tip_is_stored_ = false;
}

// What hearth has learned since must not make it compute a head that it has cached in another layout. That would
// happen at each compaction of a client without a session header, whose conversation then begins anew.
HeadLayout BranchBuilder::choose_layout(const IndexedConversation& request, const tools::ToolSet& tools,
                                        std::string_view preamble) {
  const std::string& instructions = request.conversation.instructions;
  const HeadSamples samples = history_.head_samples(std::string(request.tenant));
  HeadLayout best = lay_out_head(instructions, tools, samples, history_.clients(), settings_.user_agent);
  if (!settings_.cached_prefix) {
    return best;
  }
  const auto uncached = [&](const HeadLayout& layout) {
    OpenTurn ignored;
    const Tokens tokens = model_.encode(render_head(*model_.format, layout, preamble, ignored));
    return tokens.size() - settings_.cached_prefix(tokens);
  };
  for (HeadLayout& earlier : earlier_layouts(instructions, tools, samples, history_.clients(), settings_.user_agent)) {
    if ((earlier.stable != best.stable || earlier.tools != best.tools) && uncached(earlier) < uncached(best)) {
      best = std::move(earlier);
    }
  }
  return best;
}

void BranchBuilder::add_head(const IndexedConversation& request, Stability stability, std::string_view preamble) {
  const std::string& instructions = request.conversation.instructions;
  auto tools = std::make_shared<const tools::ToolSet>(initial_tools(request.conversation));
  const bool exact = stability == Stability::exact;
  Hash id = chain(chain(hash_text(settings_.session), model_.render_id), request.instructions_key);
  // The first release laid heads out line by line, so its heads must not be found under the same id.
  id =
      exact ? chain(chain(id, "exact"), identity_in_order(*tools)) : chain(chain(id, "whole units"), tools->identity());
  id = preamble.empty() ? id : chain(id, preamble);
  if (take_stored(id)) {
    return;
  }
  HeadLayout layout{.stable = instructions, .tools = tools->all()};
  if (!exact && settings_.provider == nullptr && !find_overflow(PromptText().text(instructions))) {
    layout = choose_layout(request, *tools, preamble);
    head_sample_ = layout.sample;
  }
  EntryRecord head{.id = id,
                   .kind = EntryKind::head,
                   .message = {.role = Role::system, .content = std::string(preamble)},
                   .provider_items = settings_.provider != nullptr ? settings_.provider->head_items() : ""};
  head.tokens = encode(render_head(*model_.format, layout, preamble, head.open_turn));
  if (!layout.varying.empty()) {
    OpenTurn ignored;
    stable_head_ =
        render_head(*model_.format, {layout.stable, layout.tools, "", layout.instructions_lead}, preamble, ignored);
  }
  head.instructions = std::make_shared<const std::string>(instructions);
  head.tools = std::move(tools);
  add(std::move(head));
}

// Formats differ in where they put the varying part, so it is found by leaving it out.
std::uint32_t BranchBuilder::stable_head_end() const {
  if (!stable_head_ || is_overlong_) {
    return 0;
  }
  const Tokens stable = model_.encode(*stable_head_);
  const auto common = std::ranges::mismatch(stable, tip_->head().tokens).in1 - stable.begin();
  // In another session, the last common token may merge with what follows it.
  return std::max(static_cast<std::uint32_t>(common), 1U) - 1;
}

bool BranchBuilder::can_reuse(const Entry& entry, const Message& message, const MessageKeys& keys) const {
  if (entry.render_id != model_.render_id || entry.above()->open_turn != tip_->open_turn || !message.loads.empty()) {
    return false;
  }
  return entry.keys().exact == keys.exact ||
         (message.role == Role::assistant &&
          compare_reply(entry.message, message, history_.clients()) == Echo::faithful);
}

PromptText BranchBuilder::render(const Message& message) const {
  const ToolCall answered = message.role == Role::tool ? call_answered_by(message, *tip_) : ToolCall();
  const auto numbered = model_.format->at_call([&] { return calls_before(answered.id, *tip_); });
  const ChatFormat& format = numbered ? *numbered : *model_.format;
  PromptText text;
  if (message.role == Role::assistant) {
    format.write_assistant(tip_->open_turn, message, text);
    return text;
  }
  PromptText content;
  for (const ContentPart& part : message.content.parts_as_sent()) {
    if (part.image && part.shows_image()) {
      content.image(*part.image);
    } else {
      content.text(part.text);
    }
  }
  for (const std::string& name : message.unloads) {
    content.paragraph().text(removal_notice(name));
  }
  std::vector<tools::ToolRef> unseen;
  for (const ToolLoad& load : message.loads) {
    const tools::ToolRef seen = tip_->tools->find(load.name);
    if (load.tool && (!seen || seen->identity != load.tool->identity)) {
      unseen.push_back(load.tool);
    } else {
      content.paragraph().text(fmt::format("The tool {} is {}available.", load.name, load.tool ? "" : "not "));
    }
  }
  write_tool_update(*tip_->tools, {.added = unseen}, *model_.format, content);
  if (message.role == Role::tool) {
    format.write_result(tip_->open_turn, answered, content, text);
  } else {
    format.write_turn(tip_->open_turn, message.role, content, text);
  }
  return text;
}

void BranchBuilder::add_message(const IndexedConversation& request, std::size_t index, const Entry* reusable) {
  const Message& message = request.conversation.messages[index];
  const MessageKeys& keys = request.keys[index];
  const bool reuses = reusable != nullptr && can_reuse(*reusable, message, keys);
  Hash id = reuses ? entry_id(tip_->id, reusable->keys().exact, reusable->kind, reusable->tokens)
                   : entry_id(tip_->id, keys.exact, EntryKind::message, {});
  for (const ToolLoad& load : message.loads) {
    id = chain(id, load.tool ? load.tool->identity : Hash());
  }
  if (take_stored(id)) {
    return;
  }
  EntryRecord record{.id = id,
                     .kind = reuses ? reusable->kind : EntryKind::message,
                     .message = reuses ? reusable->message : message,
                     .tokens = reuses ? reusable->tokens : encode(is_overlong_ ? PromptText() : render(message)),
                     .open_turn = message.role};
  if (settings_.provider != nullptr) {
    record.provider_items = reuses ? reusable->provider_items : settings_.provider->message_items(index);
  }
  if (!message.loads.empty() || !message.unloads.empty()) {
    auto tools = std::make_shared<tools::ToolSet>(*tip_->tools);
    apply_tool_changes(message, *tools);
    record.tools = std::move(tools);
  }
  add(std::move(record));
}

Hash BranchBuilder::update_id(const IndexedConversation& request, const tools::ToolSet& tools,
                              const Changes& changes) const {
  Hash id = chain(chain(chain(tip_->id, history_.rules()), request.instructions_key), tools.identity());
  for (const SlotEdit& edit : changes.slot_edits) {
    id = chain(id, Hash{edit.slot, edit.result_pruned ? 1U : 0U});
    for (const OwnedBlock& block : edit.blocks) {
      id = chain(chain(id, name_of(block.role)), block.text);
    }
  }
  for (const FileChange& change : changes.files) {
    const ListedFile& file = change.file;
    id = chain(chain(chain(id, Hash{static_cast<std::uint64_t>(file.list)}), file.name), file.text);
  }
  return id;
}

bool BranchBuilder::reuse_update(const IndexedConversation& request, const tools::ToolSet& tools,
                                 const Changes& changes) {
  return tip_is_stored_ && take_stored(update_id(request, tools, changes));
}

void BranchBuilder::add_update(const IndexedConversation& request, const tools::ToolSet& tools,
                               const Changes& changes) {
  // Messages since the base may have loaded tools, so the news is worked out from here.
  const tools::ToolChanges tool_changes = compare(*tip_->tools, tools);
  const std::size_t obsolete_bytes = bytes_of(tool_changes.removed) + bytes_of(tool_changes.reworded);
  EntryRecord record{.id = update_id(request, tools, changes),
                     .kind = EntryKind::update,
                     .message = {.role = Role::system},
                     .open_turn = tip_->open_turn,
                     .slot_edits = changes.slot_edits,
                     .withdrawn_tokens = changes.withdrawn_tokens + estimate_tokens(obsolete_bytes)};
  for (const FileChange& change : changes.files) {
    record.file_edits.push_back(change.file);
  }
  UpdateText update = write_text_update(changes);
  if (settings_.provider != nullptr) {
    record.provider_items = settings_.provider->write(update, tool_changes, *tip_);
  }
  write_tool_update(*tip_->tools, tool_changes, *model_.format, update.system);
  PromptText text;
  for (const auto& [role, content] : {std::pair(Role::system, &update.system), std::pair(Role::user, &update.user)}) {
    if (!content->empty()) {
      model_.format->write_turn(record.open_turn, role, *content, text);
      record.open_turn = role;
      record.message.content.append_block(content->str());
    }
  }
  record.tokens = encode(text);
  // Code takes more tokens than prose, so old files are counted at the rate of the new ones.
  record.withdrawn_tokens += static_cast<std::uint32_t>(changes.outdated_file_bytes * record.tokens.size() /
                                                        std::max<std::size_t>(record.message.text().size(), 1));
  if (changes.instructions) {
    record.instructions = std::make_shared<const std::string>(request.conversation.instructions);
  }
  if (!tool_changes.empty()) {
    record.tools = std::make_shared<const tools::ToolSet>(tools);
  }
  add(std::move(record));
}

}  // namespace hearth::session
