#include "tools/constraint/members.h"

#include <algorithm>

namespace hearth::tools::grammar {
namespace {

// The name of a member that the schema does not list, up to and including its terminator.
class PlainKey final : public State {
 public:
  PlainKey(char terminator, std::uint32_t length) : terminator_(terminator), length_(length) {}

  void read(unsigned char byte, States& next) const override {
    constexpr std::uint32_t longest = 64;
    // In Python's notation these would end the name or begin a value.
    const std::string_view barred = terminator_ == '=' ? R"(<>:,'"()[]{})" : "<>\"";
    if (static_cast<char>(byte) == terminator_) {
      add_state(length_ > 0 ? end() : nullptr, next);
    } else if (byte > ' ' && byte <= '~' && barred.find(static_cast<char>(byte)) == std::string_view::npos &&
               (length_ > 0 || byte != '/') && length_ < longest) {
      next.push_back(std::make_shared<PlainKey>(terminator_, length_ + 1));
    }
  }

 private:
  char terminator_;
  std::uint32_t length_;
};

}  // namespace

KeySyntax plain_keys(char terminator) {
  return {.spell = [](std::string_view name) { return std::string(name); },
          .read = [](const std::string& spelling) { return spelling.substr(0, spelling.size() - 1); },
          .any_key = [](char last) -> StateRef { return std::make_shared<PlainKey>(last, 0); },
          .terminator = terminator};
}

bool Members::may_close() const {
  return std::ranges::none_of(shape_->properties, [this](const Property& property) {
    return property.required && !written_->contains(property.name);
  });
}

Members Members::with(std::string name) const {
  const auto written = std::make_shared<std::set<std::string>>(*written_);
  written->insert(name);
  Members members = *this;
  members.written_ = written;
  members.latest_ = std::move(name);
  return members;
}

bool Members::is_declared(const std::string& name) const {
  return std::ranges::binary_search(shape_->properties, name, {}, &Property::name);
}

StateRef Members::key(const KeySyntax& syntax, const AfterKey& then) const {
  std::vector<const Property*> open;
  std::vector<std::string> spellings;
  for (const Property& property : shape_->properties) {
    if (property.values->height <= room_ && !written_->contains(property.name)) {
      open.push_back(&property);
      spellings.push_back(syntax.spell(property.name) + std::string(syntax.terminator != 0 ? 1 : 0, syntax.terminator));
    }
  }
  StateRef declared = one_of(std::move(spellings), [*this, open = std::move(open), then](std::size_t index) {
    return then(*open[index]->values, with(open[index]->name));
  });
  if (shape_->other_properties->height > room_) {
    return declared;
  }
  const auto after_other_key = [*this, syntax, then](const std::string& spelling) -> StateRef {
    const std::string name = syntax.read(spelling);
    if (is_declared(name) || written_->contains(name)) {
      return nullptr;
    }
    // Computing a mask tries many names, and only one is sampled. So what follows a name is built only when reached.
    return lazily([*this, name, then] { return then(*shape_->other_properties, with(name)); });
  };
  return either({std::move(declared), capture(syntax.any_key(syntax.terminator), after_other_key)});
}

}  // namespace hearth::tools::grammar
