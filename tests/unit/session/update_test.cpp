// What an update of the instructions says, and which changes no update may carry.
#include "tests/unit/session/rig.h"

namespace hearth::session {
namespace {

// The second turn of a conversation whose instructions change. A long text after them makes a repair worth while.
struct Change {
  Change(std::string_view before, std::string_view after) {
    Conversation conversation = agent_conversation();
    const std::string rest = "\n\n# The rest\n" + numbered_lines("Rule", 30);
    conversation.instructions = std::string(before) + rest;
    const Exchange first = rig.converse(conversation, "Go on.");
    conversation.instructions = std::string(after) + rest;
    second = rig.send(conversation);
    is_repaired = second.is_a_clean_hit_after(first);
    update = rig.explanation(second).update;
  }

  Rig rig;
  Exchange second;
  bool is_repaired = false;
  std::string update;
};

}  // namespace

TEST_CASE("an update names every heading, label and tag above its line") {
  const Change change("# Deploying\n<targets>\nStaging:\n- no port\nProduction:\n- port 81\n</targets>",
                      "# Deploying\n<targets>\nStaging:\n- no port\nProduction:\n- port 443\n</targets>");
  CHECK(change.is_repaired);
  CHECK(change.update.starts_with("Under \"Deploying\" > \"<targets>\" > \"Production\":\n"));
  CHECK(change.update.ends_with("\"- port 81\", which is wrong now. From now on:\n- port 443"));
}

TEST_CASE("a line under two headings is restated with its section, and never revoked") {
  const Change change("Staging:\n- writes go through\nProduction:\n- writes go through",
                      "Staging:\n- writes go through\nProduction:\n- read only");
  CHECK(change.is_repaired);
  CHECK(change.update ==
        "Unchanged, for Staging: writes go through\nChanged, for Production only: read only\n\n"
        "From now on:\nStaging:\n- writes go through\nProduction:\n- read only");
}

TEST_CASE("an update repeats the earlier changes that still hold") {
  Rig rig;
  Conversation conversation = agent_conversation();
  rig.converse(conversation, "Go on.");
  for (const auto& [before, after] : {std::pair("Rule number 3", "Law 3"), std::pair("Habit number 5", "Custom 5")}) {
    replace(conversation.instructions, before, after);
    rig.converse(conversation, "Go on.");
  }
  replace(conversation.instructions, "Custom 5", "Usage 5");
  CHECK(rig.explanation(rig.send(conversation))
            .update.ends_with("Usage 5 of this text.\n\nThese earlier changes still hold:\nLaw 3 of this text."));
}

TEST_CASE("titles that only resemble a prohibition, and odd ones, stop no update") {
  for (const std::string title : {"# Acme Bank assistant", "Whenever you answer:", "###\n---"}) {
    CHECK(Change(title + "\nCount: 1", title + "\nCount: 2").is_repaired);
  }
}

TEST_CASE("what cannot be pointed at is restated whole") {
  for (const auto& [before, after] : {
           std::pair("Format:\n```\nTitle: a\nDate: 1\n```", "Format:\n```\nTitle: a\nDate: 2\n```"),
           std::pair("Steps:\n- Test.\n- Tag.\n- Ship.", "Steps:\n- Tag.\n- Test.\n- Ship."),
           std::pair("<all>\n<one>\na\n</one>\n<one>\nb\n</one>\n</all>",
                     "<all>\n<one>\na\n</one>\n<one>\nc\n</one>\n</all>"),
           std::pair("# Tools\n## Old name\nIt reads.", "# Tools\n## New name\nIt reads."),
           std::pair("Status:\n<env>\nM a.py\nM b.py\n</env>", "<env>\nM b.py\n</env>"),
       }) {
    INFO(std::string(after));
    const bool has_label = std::string_view(before).starts_with("Status");
    const Change change(before, std::string(has_label ? "Status:\n" : "") + after);
    CHECK(change.is_repaired);
    CHECK(change.update.ends_with(std::string("From now on:\n") + after));
  }
}

TEST_CASE("a long line is quoted whole if another begins as it does") {
  const std::string opening(120, 'x');
  const Change change(opening + " one\n" + opening + " two", opening + " one\n" + opening + " three");
  CHECK(contains(change.update, "\"" + opening + " two\""));
}

TEST_CASE("a change that an update could get wrong takes effect at once") {
  for (const auto& [before, after, gone] : {
           std::tuple("Be brief.\nAnswer in French.", "Be brief.", "French"),
           std::tuple("You may run:\n- ls\n- rm x\nNEVER run:\n- sudo",
                      "You may run:\n- ls\nNEVER run:\n- sudo\n- rm x", "- ls\n- rm x"),
           std::tuple("## Forbidden\n- make deploy", "## Forbidden\n- rm -rf data/", "make deploy"),
           std::tuple("The API key is sk-SECRET.", "Ask for the API key.", "SECRET"),
           std::tuple("Never run these commands.\n\n- git push", "Never run these commands.\n\n- git push\n- rm x",
                      "New instr"),
           std::tuple("Never run any of the following.\ngit push", "Never run any of the following.\ngit push\nrm x",
                      "New instr"),
           std::tuple("Ann\nCan read\n\nBob\nCan read", "Ann\nCan read\nCan delete\n\nBob\nCan read", "New instr"),
           std::tuple("Ann\nCan delete\n\nBob\nCan delete", "Ann\nCan delete\n\nBob", "Bob\nCan delete"),
           std::tuple("Host: a\nWrites: on\n\nHost: b\nWrites: on", "Host: a\nWrites: on\n\nHost: b\nWrites: off",
                      "b\nWrites: on"),
           std::tuple("Never push.\nBe brief.\nNever push.", "Never push.\nBe brief.", "wrong now"),
           std::tuple("Use postgres://admin:hunter22@db/x", "Use postgres://db/x", "hunter22"),
           std::tuple("The key goes in a header. API key: Zq81hhd02k", "The key goes in a header.", "Zq81"),
           std::tuple("Phone: 555 0199", "Phone: [redacted]", "0199"),
           std::tuple("<env>\nPASSWORD=hunter22\nA=1\n</env>", "<env>\nA=1\n</env>", "hunter22"),
           std::tuple("```\nDate: old\n```", "```\nDate: new\n```", "Date: old"),
           std::tuple("Use tabs.\n# Go\nUse tabs.", "Use spaces.\n# Go\nUse tabs.", "Use tabs.\n# Go"),
       }) {
    INFO(std::string(after));
    const Change change(before, after);
    CHECK(change.second.saw(after));
    CHECK(!change.second.saw(gone));
    CHECK(change.second.row.cause == Cause::system_changed);
    CHECK(contains(change.second.row.reason, "not repaired, because"));
    CHECK(!contains(change.rig.explanation(change.second).advice, "`append`"));
  }
}

TEST_CASE("taking out a line that an update added is a change of the system prompt") {
  Rig rig;
  Conversation conversation = agent_conversation();
  const std::string first = conversation.instructions;
  rig.converse(conversation, "Go on.");
  conversation.instructions += "Plan mode is on, so change no file.";
  rig.converse(conversation, "Go on.", numbered_lines("Plan", 5));
  conversation.instructions = first;
  const Exchange last = rig.send(conversation);
  CHECK(!last.saw("Plan mode"));
  CHECK(last.row.cause == Cause::system_changed);
  CHECK(rig.explanation(last).divergence->held == "Plan mode is on, so change no file.");
}

TEST_CASE("a short conversation is read again when that costs less than an update") {
  Rig rig;
  Conversation conversation{.instructions = numbered_lines("Rule", 20) + "Colour: red", .messages = {user("Which?")}};
  rig.converse(conversation, "Now?", "The colour that we are using is red, as you said.");
  replace(conversation.instructions, "red", "blue");
  const Exchange second = rig.send(conversation);
  CHECK(!second.saw("Colour: red"));
  CHECK(second.row.cause == Cause::rebased);
  CHECK(second.row.saved_tokens == 0);
}

}  // namespace hearth::session
