#include "daemon/upstream/relay/drafting.h"

#include <algorithm>

#include "session/history/provider_bill.h"

namespace hearth::relay {
namespace {

using session::Entry;
using session::EntryKind;
using session::Role;

// Every tool that the provider has been given on this branch.
tools::ToolSet offered_tools(const Entry& tip) {
  tools::ToolSet offered;
  for (const Entry* entry : tip.branch()) {
    if (entry->sets_tools()) {
      for (const tools::ToolRef& tool : entry->tools->all()) {
        offered.add(tool);
      }
    }
  }
  return offered;
}

// The history's version of some items, with the cache breakpoint that the client's version has.
Items in_place_of(std::span<const Item> theirs, const std::string& wire) {
  Items items = read_wire(wire);
  if (const std::optional<CacheControl> breakpoint = last_breakpoint(theirs)) {
    put_breakpoint(items, *breakpoint);
  }
  return items;
}

// The head's tools in their first order, then the client's deferred ones, which are in no prompt.
std::vector<Block> tools_of_head(const Entry& head, const Reading& reading, const tools::ToolSet& declared) {
  std::vector<Block> blocks;
  const auto add = [&](const tools::Tool& tool) {
    blocks.push_back(read_block(json::Document::parse(tool.parameters)->root()));
  };
  for (const tools::ToolRef& tool : head.tools->all()) {
    add(*tool);
  }
  for (const tools::ToolRef& tool : declared.all()) {
    if (tool->deferred && !head.tools->find(tool->name)) {
      add(*tool);
    }
  }
  for (const Block& theirs : reading.tools) {
    if (theirs.breakpoint) {
      put_breakpoint(blocks, *theirs.breakpoint);
    }
  }
  return blocks;
}

bool same_definitions(const tools::ToolSet& left, const tools::ToolSet& right) {
  return std::ranges::equal(left.all(), right.all(), [](const tools::ToolRef& one, const tools::ToolRef& other) {
    return one->parameters == other->parameters;
  });
}

void draft_head(Reading& reading, const session::HostedTurn& turn, Drafted& drafted) {
  const Entry& tip = *turn.plan().tip;
  const Entry& head = tip.head();
  const session::Conversation& conversation = turn.request.conversation;
  const bool same_instructions = *head.instructions == conversation.instructions;
  const bool same_tools = same_definitions(*head.tools, initial_tools(conversation));
  Draft& draft = drafted.draft;
  draft.head = same_instructions ? std::move(reading.head) : in_place_of(reading.head, head.provider_items);
  draft.tools = same_tools ? std::move(reading.tools) : tools_of_head(head, reading, conversation.tools);
  drafted.is_repaired = !same_instructions || !same_tools;
  draft.withholds_tools = offered_tools(tip).all().size() > tip.tools->all().size();
  if (draft.withholds_tools) {
    draft.callable = conversation.tools.all();
  }
}

}  // namespace

void Features::add(const Features& some, const Features& except) {
  hints = hints || (some.hints && !except.hints);
  system_updates = system_updates || (some.system_updates && !except.system_updates);
  tool_changes = tool_changes || (some.tool_changes && !except.tool_changes);
}

Result<Reading> read_request(const HostedApi& api, const json::Document& document,
                             const session::ClientTable& clients) {
  const json::Field body = document.root();
  HEARTH_TRY(session::check_limits(body["messages"].or_else(body["input"]).size(), body["tools"].size()));
  Reading reading;
  api.read(body, reading);
  const session::Conversation& conversation = reading.conversation;
  reading.stored_head = write_wire(reading.head);
  Hash digest;
  for (std::size_t index = 0; index < reading.messages.size(); ++index) {
    const session::Message& message = conversation.messages[index];
    // Replies go on as the client sends them, except its own reply to a list of files, which stays where it first was.
    const bool is_kept =
        message.role != Role::assistant || clients.matches(session::Habit::acknowledgements, message.text());
    reading.stored_messages.push_back(is_kept ? write_wire(reading.messages[index]) : "");
    if (message.role != Role::assistant) {
      continue;
    }
    for (const Item& item : reading.messages[index]) {
      const json::Object fields = json::Object(item.fields).extend(item.later_fields);
      digest = chain(chain(digest, fields.str()), write_blocks(item.blocks, false).str());
    }
    reading.facts.echo_digests.push_back(digest);
  }
  const bool reply_is_begun = !conversation.messages.empty() && conversation.messages.back().role == Role::assistant;
  reading.is_repairable = reading.is_repairable && !reply_is_begun;
  return reading;
}

bool Repairer::can_express(const session::Changes& changes, const Entry& base) const {
  if (changes.tools.empty()) {
    return true;
  }
  // Signatures tie such a branch to its repairs, so what another conversation was refused must not end it.
  const bool is_bound = reading_.has_signed_thinking && has_updates(base);
  if (!is_bound && (terms_.refused.system_updates || terms_.refused.tool_changes)) {
    return false;
  }
  const tools::ToolSet offered = offered_tools(base);
  const auto is_plain = [](const tools::ToolRef& tool) { return tool->kind == tools::ToolKind::function; };
  const auto can_add = [&](const tools::ToolRef& tool) {
    const tools::ToolRef known = offered.find(tool->name);
    return (known && known->identity == tool->identity) ||
           (is_plain(tool) && (known ? api_.can_redefine_tools() : api_.can_define_tools_later()));
  };
  return std::ranges::all_of(changes.tools.reworded, can_add) && std::ranges::all_of(changes.tools.added, can_add) &&
         std::ranges::all_of(changes.tools.removed, is_plain);
}

std::string Repairer::write(const session::UpdateText& text, const tools::ToolChanges& tools, const Entry& held) const {
  Items items;
  if (terms_.refused.system_updates && tools.empty() && !text.system.empty()) {
    // Anthropic suggests this form for the models that take no system message here.
    items.push_back(text_item("user", fmt::format("<system-reminder>\n{}\n</system-reminder>", text.system.str())));
  } else if (!text.system.empty() || !tools.empty()) {
    items = api_.write_system_update(text.system.str(), tools, offered_tools(held));
  }
  if (!text.user.empty()) {
    items.push_back(text_item("user", text.user.str()));
  }
  return write_wire(items);
}

Drafted make_draft(Reading& reading, const session::HostedTurn& turn) {
  Drafted drafted;
  draft_head(reading, turn, drafted);
  Draft& draft = drafted.draft;
  const std::vector<session::Line> lines = turn.lines();
  drafted.is_repaired = drafted.is_repaired || lines.size() != reading.messages.size();
  for (const session::Line& line : lines) {
    Items items = line.message ? std::move(reading.messages[*line.message]) : Items();
    const bool is_update = line.held != nullptr && line.held->kind == EntryKind::update;
    if (line.held != nullptr) {
      items = in_place_of(items, line.held->provider_items);
      drafted.is_repaired = true;
      draft.changes_tools = draft.changes_tools || line.held->sets_tools();
    }
    for (Item& item : items) {
      drafted.features.system_updates = drafted.features.system_updates || (is_update && item.role != "user");
      draft.is_update.push_back(is_update);
      draft.is_result.push_back(line.message && turn.request.conversation.messages[*line.message].role == Role::tool);
      draft.items.push_back(std::move(item));
    }
  }
  drafted.features.tool_changes = draft.changes_tools;
  return drafted;
}

}  // namespace hearth::relay
