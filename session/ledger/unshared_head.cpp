#include "session/ledger/unshared_head.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "base/utf8.h"
#include "session/instructions/line_diff.h"
#include "session/instructions/structure.h"
#include "session/ledger/table_hint.h"

namespace hearth::session {
namespace {

// Other servers cache whole blocks only, and so few tokens are not worth an explanation anyway.
constexpr std::uint32_t slack = 128;

struct EarlierHead {
  EntryRef head;
  std::uint32_t common_tokens = 0;
};

// Of the agent's recent sessions, the one whose head begins most like this one.
EarlierHead closest_earlier_head(History& history, const LedgerRow& row, const Entry& head) {
  constexpr std::uint32_t sessions_searched = 200;
  const auto sessions = history.ledger().sessions(row.tenant, sessions_searched).value_or({});
  EarlierHead closest;
  for (const SessionRecord& session : sessions) {
    const bool is_earlier = session.id != row.session && session.created_at <= row.started_at;
    const std::vector<Hash> entries = is_earlier ? history.entries().of_session(session.id) : std::vector<Hash>();
    const EntryRef other = entries.empty() ? nullptr : history.find(entries.front());
    if (!other || other->render_id != head.render_id || !is_same_agent(*other->instructions, *head.instructions)) {
      continue;
    }
    const auto common =
        static_cast<std::uint32_t>(std::ranges::mismatch(head.tokens, other->tokens).in1 - head.tokens.begin());
    if (!closest.head || common > closest.common_tokens) {
      closest = {other, common};
    }
  }
  return closest;
}

// `line` is the first line of the head that differs, from whichever side has one.
void advise_on_line(History& history, const LedgerRow& row, const Entry& head, const Entry& earlier,
                    std::string_view line, std::string_view client, Explanation& explanation) {
  const Entry& holder = contains(*head.instructions, line) ? head : earlier;
  if (!contains(*holder.instructions, line)) {
    explanation.advice = "Sessions share a head only as far as their tools are the same.";
    return;
  }
  if (row.stability == Stability::exact) {
    explanation.advice =
        "Stability `append` moves the parts that vary behind the tools. This request ran under `exact`.";
    return;
  }
  const HeadLayout layout =
      lay_out_head(*holder.instructions, *holder.tools, history.head_samples(row.tenant), history.clients(), client);
  if (contains(layout.varying, line)) {
    explanation.advice = "hearth now puts this part last, so later sessions share all that comes before it.";
    return;
  }
  explanation.advice =
      "hearth moves only a tagged block or a headed section that stands by itself, and this text is in neither. Put "
      "what varies between sessions in a section of its own at the end of the system prompt.";
  const Structure structure(*holder.instructions, history.clients());
  const auto own = std::ranges::find(structure.lines, line, &TextLine::text);
  if (own != structure.lines.end() && own->parent == no_line && own->kind == LineKind::text) {
    const std::size_t colon = line.find(": ");
    explanation.setting =
        table_entry(client, Habit::standalone_lines,
                    colon == std::string_view::npos ? pattern_for(line) : std::string(line.substr(0, colon)) + ": *");
  }
}

}  // namespace

void explain_unshared_head(History& history, const ChatModel& model, const LedgerRow& row, const Entry& head,
                           std::string_view client, Explanation& explanation) {
  if (row.cached_tokens + slack >= head.end() || row.unreported_tokens > 0) {
    return;
  }
  const auto [earlier, common] = closest_earlier_head(history, row, head);
  if (!earlier) {
    explanation.head = "no earlier session had instructions like these";
    return;
  }
  if (!model.is_hosted() && row.cached_tokens + slack < common) {
    explanation.head = fmt::format("its first {} tokens are those of session {}, but were not in the cache",
                                   format_count(common), earlier->session);
    return;
  }
  const std::string held = to_valid_utf8(model.decode(earlier->tokens));
  const std::string received = to_valid_utf8(model.decode(head.tokens));
  explanation.divergence = find_divergence(held, received);
  if (!explanation.divergence) {
    explanation.head = fmt::format("it is the same as that of session {}, but was not in the cache", earlier->session);
    return;
  }
  explanation.divergence->position = row.cached_tokens;
  explanation.divergence->place = "the head";
  explanation.head = fmt::format("it differs from that of session {}, so {} of its tokens were computed",
                                 earlier->session, format_count(head.end() - row.cached_tokens));
  const Hunk hunk = diff_lines(held, received).front();
  for (const std::vector<std::string_view>* lines : {&hunk.added, &hunk.removed}) {
    const auto line = std::ranges::find_if(*lines, [](std::string_view one) { return !trim(one).empty(); });
    if (line != lines->end() && !model.is_hosted()) {
      advise_on_line(history, row, head, *earlier, *line, client, explanation);
      return;
    }
  }
}

}  // namespace hearth::session
