#include "base/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <cstdlib>

#include "base/jinja/formatting.h"
#include "base/jinja/printing.h"
#include "base/jinja/strings.h"

namespace hearth::jinja {
namespace {

[[noreturn]] void refuse_operands(std::string_view symbol, const Value& left, const Value& right) {
  if (left.is(Kind::undefined) || right.is(Kind::undefined)) {
    refuse_undefined(left.is(Kind::undefined) ? left : right);
  }
  refuse("cannot apply '{}' to {} and {}", symbol, type_of(left), type_of(right));
}

[[noreturn]] void refuse_long_integer() {
  refuse("integers of over 64 bits are not supported");
}

bool is_list_or_tuple(const Value& value) {
  return value.is(Kind::list) || value.is(Kind::tuple);
}

long double widest_real(const Value& number) {
  if (number.is(Kind::long_integer)) {
    return std::strtold(text_of(to_string(number)).str().c_str(), nullptr);
  }
  return is_integral(number) ? static_cast<long double>(number.bits()) : real_of(number);
}

// On Linux a long double holds every 64-bit integer exactly. On an Arm Mac it is only a double, so two integers are
// compared as they are.
std::partial_ordering order_of_numbers(const Value& left, const Value& right) {
  if (is_integral(left) && is_integral(right)) {
    return left.bits() <=> right.bits();
  }
  return widest_real(left) <=> widest_real(right);
}

std::partial_ordering order_of(const Value& left, const Value& right) {
  const Nesting nesting;
  if (is_number(left) && is_number(right)) {
    return order_of_numbers(left, right);
  }
  if (left.is(Kind::string) && right.is(Kind::string)) {
    spend_on_bytes(std::min(text_of(left).size(), text_of(right).size()));
    return text_of(left).str() <=> text_of(right).str();
  }
  if (left.kind() != right.kind() || !is_list_or_tuple(left)) {
    refuse_operands("<", left, right);
  }
  const auto [first, second] = std::ranges::mismatch(items_of(left), items_of(right), equal);
  if (first == items_of(left).end() || second == items_of(right).end()) {
    return length_of(left) <=> length_of(right);
  }
  return order_of(*first, *second);
}

bool is_member(const Value& item, const Value& container) {
  if (container.is(Kind::string)) {
    return find_text(text_of(container).str(), text_of(item).str()) != std::string_view::npos;
  }
  if (container.is(Kind::dict)) {
    return entries_of(container).find(item) != nullptr;
  }
  if (container.is(Kind::dict_keys)) {
    check_hashable(item);
  }
  for (Cursor cursor(container); const auto member = cursor.next();) {
    if (equal(*member, item)) {
      return true;
    }
  }
  return false;
}

std::int64_t checked_product(std::int64_t left, std::int64_t right) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(left, right, &product)) {
    refuse_long_integer();
  }
  return product;
}

std::int64_t integer_power(std::int64_t base, std::int64_t exponent) {
  std::int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    result = exponent % 2 == 1 ? checked_product(result, base) : result;
    base = exponent > 1 ? checked_product(base, base) : base;
  }
  return result;
}

std::int64_t calculate_integers(Operator op, std::int64_t left, std::int64_t right) {
  if (op == Operator::add || op == Operator::subtract) {
    std::int64_t sum = 0;
    if (op == Operator::add ? __builtin_add_overflow(left, right, &sum) : __builtin_sub_overflow(left, right, &sum)) {
      refuse_long_integer();
    }
    return sum;
  }
  if (op == Operator::multiply || op == Operator::power) {
    return op == Operator::multiply ? checked_product(left, right) : integer_power(left, right);
  }
  if (right == -1) {
    return op == Operator::modulo ? 0 : checked_product(left, right);
  }
  // Python rounds a quotient down, where C++ rounds it towards zero.
  const std::int64_t correction = left % right != 0 && (left < 0) != (right < 0) ? 1 : 0;
  return op == Operator::modulo ? left % right + correction * right : left / right - correction;
}

double calculate_reals(Operator op, double left, double right) {
  switch (op) {
    case Operator::add:
      return left + right;
    case Operator::subtract:
      return left - right;
    case Operator::multiply:
      return left * right;
    case Operator::divide:
      return left / right;
    case Operator::power:
      if (std::isfinite(left) && std::isfinite(right) && !std::isfinite(std::pow(left, right))) {
        refuse("{} ** {} is not a finite real number", left, right);
      }
      return std::pow(left, right);
    default:
      break;
  }
  const double rest = std::fmod(left, right);
  const bool wraps = rest != 0 && (rest < 0) != (right < 0);
  if (op == Operator::modulo) {
    return wraps ? rest + right : std::copysign(rest, right);
  }
  const double quotient = std::round((left - rest) / right) - (wraps ? 1 : 0);
  return quotient == 0 ? std::copysign(0.0, left / right) : quotient;
}

Value calculate_numbers(Operator op, const Value& left, const Value& right) {
  if (left.is(Kind::long_integer) || right.is(Kind::long_integer)) {
    refuse_long_integer();
  }
  if (op >= Operator::divide && op <= Operator::modulo && !is_true(right)) {
    refuse("division by zero");
  }
  if (is_integral(left) && is_integral(right) && op != Operator::divide &&
      (op != Operator::power || right.bits() >= 0)) {
    return Value::integer(calculate_integers(op, left.bits(), right.bits()));
  }
  return Value::real(calculate_reals(op, real_of(left), real_of(right)));
}

// A string that nothing else refers to grows in place, so that a + b + c copies each part once.
Value append_to_string(const Value& owned, const Value& right) {
  if (!owned.is(Kind::string) || owned.body().use_count() != 1) {
    Text text;
    print_value(owned, text);
    print_value(right, text);
    return Value::string(std::move(text));
  }
  auto& body = static_cast<StringBody&>(*owned.body());
  print_value(right, body.text);
  body.measure();
  return {Kind::string, 0, owned.body()};
}

Value repeat_value(const Value& value, std::int64_t times) {
  if (value.is(Kind::string)) {
    return string_like(value, repeat_text(text_of(value), times));
  }
  List items;
  for (; times > 0 && is_true(value); --times) {
    for (const Value& item : items_of(value)) {
      push(items, item);
    }
  }
  return make_sequence(value.kind(), std::move(items));
}

bool is_repeatable(const Value& value, const Value& times) {
  return (value.is(Kind::string) || is_list_or_tuple(value)) && is_integral(times);
}

}  // namespace

bool equal(const Value& left, const Value& right) {
  if (left.is(Kind::string) && right.is(Kind::string)) {
    spend_on_bytes(text_of(left).size() == text_of(right).size() ? text_of(left).size() : 0);
    return text_of(left).str() == text_of(right).str();
  }
  const Nesting nesting;
  if (is_number(left) && is_number(right)) {
    return std::is_eq(order_of_numbers(left, right));
  }
  if (left.kind() != right.kind() || left.body() == right.body()) {
    return left.kind() == right.kind();
  }
  if (left.is(Kind::object) || left.is(Kind::dict_values) || length_of(left) != length_of(right)) {
    return false;
  }
  if (left.is(Kind::dict)) {
    return std::ranges::all_of(entries_of(left).all(), [&](const Entries::Entry& entry) {
      const Value* other = entries_of(right).find(entry.first);
      return other != nullptr && equal(entry.second, *other);
    });
  }
  if (!is_indexable(left)) {
    return std::ranges::all_of(items_of(left), [&](const Value& item) { return is_member(item, right); });
  }
  return std::ranges::equal(items_of(left), items_of(right), equal);
}

bool compare(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::equal:
      return equal(left, right);
    case Operator::not_equal:
      return !equal(left, right);
    case Operator::less:
      return std::is_lt(order_of(left, right));
    case Operator::less_equal:
      return std::is_lteq(order_of(left, right));
    case Operator::greater:
      return std::is_gt(order_of(left, right));
    case Operator::greater_equal:
      return std::is_gteq(order_of(left, right));
    default:
      return is_member(left, right) == (op == Operator::in);
  }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): owning `left` is what allows it to grow in place.
Value calculate(Operator op, Value left, const Value& right) {
  if (op == Operator::concatenate) {
    return append_to_string(left, right);
  }
  if (is_number(left) && is_number(right)) {
    return calculate_numbers(op, left, right);
  }
  if (op == Operator::add && left.is(Kind::string) && right.is(Kind::string)) {
    return is_markup(left) || is_markup(right) ? as_markup(append_to_string(escape_html(left), escape_html(right)))
                                               : append_to_string(left, right);
  }
  if (op == Operator::add && is_list_or_tuple(left) && left.kind() == right.kind()) {
    List items = items_of(left);
    items.insert(items.end(), items_of(right).begin(), items_of(right).end());
    return make_sequence(left.kind(), std::move(items));
  }
  if (op == Operator::multiply && (is_repeatable(left, right) || is_repeatable(right, left))) {
    return is_integral(right) ? repeat_value(left, right.bits()) : repeat_value(right, left.bits());
  }
  if (op == Operator::modulo && left.is(Kind::string)) {
    return format_with_percent(left, right);
  }
  static constexpr std::string_view symbols[] = {"+", "-", "*", "/", "//", "%", "**"};
  refuse_operands(symbols[static_cast<std::size_t>(op)], left, right);
}

void sort_by_first(std::vector<Entries::Entry>& entries, bool descending) {
  std::ranges::stable_sort(entries, [&](const Entries::Entry& left, const Entries::Entry& right) {
    const std::partial_ordering order = order_of(left.first, right.first);
    if (order == std::partial_ordering::unordered) {
      refuse("sorting NaN is not supported");
    }
    return descending ? std::is_gt(order) : std::is_lt(order);
  });
}

}  // namespace hearth::jinja
