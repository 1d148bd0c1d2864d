#include "session/history/renderer.h"

#include <algorithm>

namespace hearth::session {
namespace {

void add_breakpoint(const std::optional<Duration>& ttl, std::uint32_t position, Rendering& rendering) {
  if (ttl) {
    rendering.breakpoints.push_back({position, *ttl});
  }
}

}  // namespace

std::string_view Renderer::preamble() const {
  return model_.format->preamble(model_.thinks(options_.settings), options_.settings.effort);
}

BranchBuilder Renderer::start(EntryRef base) const {
  return {history_,
          model_,
          {plan_.session, plan_.match.first_request_keys, options_.provider, options_.user_agent,
           options_.cached_prefix, options_.counts_all ? 0 : options_.context_tokens},
          std::move(base)};
}

void Renderer::add_message(std::size_t index, BranchBuilder& branch) const {
  const std::vector<EntryRef>& matched = plan_.match.key_entries;
  const std::size_t place = branch.tip()->key_count();
  const bool is_matched = request_.keys[index].is_key && place < matched.size();
  branch.add_message(request_, index, is_matched ? matched[place].get() : nullptr);
}

Rendering Renderer::afresh() const {
  const Conversation& conversation = request_.conversation;
  BranchBuilder branch = start(nullptr);
  branch.add_head(request_, options_.stability, preamble());
  Rendering rendering{.head_sample = branch.head_sample(),
                      .stable_head_end = options_.needs_checkpoints ? branch.stable_head_end() : 0};
  add_breakpoint(conversation.head_breakpoint, branch.tip()->end(), rendering);
  for (std::size_t index = 0; index < conversation.messages.size(); ++index) {
    add_message(index, branch);
    add_breakpoint(conversation.messages[index].breakpoint, branch.tip()->end(), rendering);
  }
  open_reply(branch, rendering);
  return rendering;
}

Rendering Renderer::after(const EntryRef& base, const Changes& changes) const {
  const std::vector<Message>& messages = request_.conversation.messages;
  const std::size_t first = request_.messages_through(base->key_count());
  const std::size_t update_place = place_for_update(first);
  Rendering rendering;
  add_breakpoints_above(*base, first, rendering);
  BranchBuilder branch = start(base);
  bool update_is_due = !changes.empty();
  tools::ToolSet tools = update_is_due ? request_.tools_after(first) : tools::ToolSet();
  for (std::size_t index = first; index <= messages.size(); ++index) {
    update_is_due = update_is_due && !branch.reuse_update(request_, tools, changes);
    if (update_is_due && index == update_place) {
      branch.add_update(request_, tools, changes);
      rendering.repairs = {.update_tokens = static_cast<std::uint32_t>(branch.tip()->tokens.size()),
                           .to = branch.tip()->begin()};
      update_is_due = false;
    }
    if (index == messages.size()) {
      break;
    }
    // The update says what is new in a list of files, wherever the client has moved that list.
    if (!request_.keys[index].is_file_list) {
      add_message(index, branch);
    }
    add_breakpoint(messages[index].breakpoint, branch.tip()->end(), rendering);
    apply_tool_changes(messages[index], tools);
  }
  open_reply(branch, rendering);
  return rendering;
}

Rendering Renderer::appended_to(const EntryRef& base) const {
  BranchBuilder branch = start(base);
  for (std::size_t index = 0; index < request_.conversation.messages.size(); ++index) {
    branch.add_message(request_, index);
  }
  Rendering rendering;
  open_reply(branch, rendering);
  return rendering;
}

std::uint32_t Renderer::cost_of_echo(const Entry& reply) const {
  const std::size_t place = reply.key_count() - 1;
  BranchBuilder branch = start(reply.above()->shared_from_this());
  branch.add_message(request_, request_.key_places[place]);
  const Tokens& echo = branch.tip()->tokens;
  return static_cast<std::uint32_t>(echo.end() - std::ranges::mismatch(echo, reply.tokens).in1);
}

// An update goes before the user's newest words, so that the question comes last, and never between a call and its
// results.
std::size_t Renderer::place_for_update(std::size_t first) const {
  const std::vector<Message>& messages = request_.conversation.messages;
  std::size_t place = messages.size();
  while (place > first && (messages[place - 1].role == Role::user || messages[place - 1].role == Role::system)) {
    --place;
  }
  return place;
}

// A breakpoint on an owned message stands where the next key message begins.
void Renderer::add_breakpoints_above(const Entry& base, std::size_t message_count, Rendering& rendering) const {
  add_breakpoint(request_.conversation.head_breakpoint, base.head().end(), rendering);
  std::size_t place = 0;
  for (std::size_t index = 0; index < message_count; ++index) {
    const Entry& entry = *plan_.match.key_entries[place];
    const bool is_key = request_.keys[index].is_key;
    add_breakpoint(request_.conversation.messages[index].breakpoint, is_key ? entry.end() : entry.begin(), rendering);
    place += is_key ? 1 : 0;
  }
}

void Renderer::open_reply(BranchBuilder& branch, Rendering& rendering) const {
  const EntryRef& tip = branch.tip();
  PromptText opening;
  OpenTurn open = tip->open_turn;
  if (!options_.reply_note.empty()) {
    model_.format->write_turn(open, Role::system, PromptText().text(options_.reply_note), opening);
    open = Role::system;
  }
  const std::string& prefill = request_.conversation.prefill;
  const ReplyOpening settings{.thinking = model_.thinks(options_.settings) && prefill.empty(),
                              .preamble = preamble(),
                              .head_preamble = tip->head().message.text(),
                              .is_prefilled = !prefill.empty()};
  rendering.syntax = model_.format->open_reply(open, settings, opening);
  const Tokens tokens = branch.encode(opening.text(prefill));
  rendering.refusal = branch.refusal();
  rendering.tip = tip;
  rendering.prompt = tip->branch_tokens();
  rendering.prompt.insert(rendering.prompt.end(), tokens.begin(), tokens.end());
  rendering.expected_cached = expected_cached(rendering);
}

std::uint32_t Renderer::expected_cached(const Rendering& rendering) const {
  // The last token is always run, for its logits.
  const TokenSpan reusable = TokenSpan(rendering.prompt).first(std::max<std::size_t>(rendering.prompt.size(), 1) - 1);
  if (options_.cached_prefix) {
    return options_.cached_prefix(reusable);
  }
  // A provider caches whole messages. A server that takes tokens also has the beginning of one that changed.
  const EntryRef& previous = plan_.match.previous;
  if (options_.provider != nullptr || !previous || previous->render_id != model_.render_id) {
    return rendering.tip->paid_prefix();
  }
  const std::uint32_t common = previous->tokens_shared_with(reusable);
  return std::max(rendering.tip->paid_prefix(), std::min(common, previous->paid_prefix()));
}

}  // namespace hearth::session
