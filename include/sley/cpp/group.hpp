/* Typed combinators with many children: all_of, all_ok, any_of and any_ok. */
#ifndef SLEY_CPP_GROUP_HPP
#define SLEY_CPP_GROUP_HPP

#include <sley/cpp/call.hpp>

#include <array>
#include <tuple>
#include <vector>

namespace sley
{
namespace detail
{

enum class rule { all_of, all_ok, any_of, any_ok };

constexpr bool is_race(rule how) { return how == rule::any_of || how == rule::any_ok; }

template <rule how> sley_op *combine(sley_op *const ops[], size_t n) noexcept
{
    if constexpr (is_race(how))
        return how == rule::any_of ? sley_any_of_n(ops, n) : sley_any_ok_n(ops, n);
    else
        return how == rule::all_of ? sley_all_of_n(ops, n) : sley_all_ok_n(ops, n);
}

/* Takes the outcome of each child of a group that has ended, and finds whether the group failed. */
template <rule how> class verdict
{
  public:
    explicit verdict(ssize_t code) noexcept : code_(code) {}

    /* Calls `keep` to move the value from the child, if it has one and is not a loser. */
    template <class Child, class Keep> void take(Child &from, size_t index, Keep keep)
    {
        auto &outcome = from.outcome();
        bool decided = code_ < 0 ? from.code() == code_ : static_cast<size_t>(code_) == index;
        bool counts = decided || !is_race(how);
        explained_ |= decided;
        if (counts && outcome)
            keep(*outcome);
        else if (!counts)
            from.give_back(outcome);
        else if (failure_.code == 0 || (decided && code_ < 0 && explains_better(outcome.why())))
            failure_ = outcome.why();
        outcome.drop_value();
    }

    /* An op of C in all_of() has its failure as its value, so that alone does not fail the group.
     */
    bool failed() const noexcept
    {
        return failure_.code < 0 || (code_ < 0 && (how != rule::all_of || !explained_));
    }

    failure why() const noexcept
    {
        bool of_child = code_ >= 0 || failure_.code == code_ || (how == rule::all_of && explained_);
        return of_child ? failure_ : failure(code_);
    }

  private:
    /* For a failure with the group's own code. Most exceptions have the same code, so among them
     * the order decides: any_ok() fails as the last did, and the others as the first. */
    bool explains_better(const failure &other) const noexcept
    {
        if (failure_.code != code_)
            return true;
        bool is_earlier = static_cast<int32_t>(other.order - failure_.order) < 0;
        return other.exception && failure_.exception && is_earlier != (how == rule::any_ok);
    }

    ssize_t code_;
    failure failure_{0};
    bool explained_ = false; /* The group's code is that of a child, and not of a wrapper. */
};

template <rule how, class... Ops>
using group_value =
    std::conditional_t<is_race(how), std::variant<stored<typename Ops::value_type>...>,
                       std::tuple<stored<typename Ops::value_type>...>>;

template <rule how, class... Ops>
class [[nodiscard]] group_op : public typed_op<group_op<how, Ops...>, group_value<how, Ops...>>
{
    using T = group_value<how, Ops...>;

  public:
    explicit group_op(std::in_place_t, Ops &&...ops) : children_(settled<Ops>(std::move(ops))...) {}
    sley_op *make() noexcept { return make(std::index_sequence_for<Ops...>()); }
    result<T> take(ssize_t code) { return take(code, std::index_sequence_for<Ops...>()); }

  private:
    template <size_t... i> sley_op *make(std::index_sequence<i...>) noexcept
    {
        std::array<sley_op *, sizeof...(i)> ops = {std::get<i>(children_).make()...};
        return combine<how>(ops.data(), ops.size());
    }

    template <size_t... i> result<T> take(ssize_t code, std::index_sequence<i...>)
    {
        verdict<how> judge(code);
        result<T> outcome;
        if constexpr (is_race(how)) {
            (judge.take(
                 std::get<i>(children_), i,
                 [&](auto &won) { outcome.emplace(std::in_place_index<i>, std::move(won)); }),
             ...);
        } else {
            std::tuple<std::optional<stored<typename Ops::value_type>>...> values;
            (judge.take(std::get<i>(children_), i,
                        [&](auto &value) { std::get<i>(values).emplace(std::move(value)); }),
             ...);
            if (!judge.failed())
                outcome.emplace(std::move(*std::get<i>(values))...);
        }
        if (judge.failed())
            outcome.set_failure(judge.why());
        return outcome;
    }

    std::tuple<settled<Ops>...> children_;
};

/* How a group keeps the ops of a range and their values: in vectors. */
template <class Range, class Op> struct range_storage {
    using value = stored<typename Op::value_type>;
    using values = std::vector<value>;

    template <class From> range_storage(From &&range, bool keeps_all)
    {
        if constexpr (std::is_same_v<plain<From>, decltype(children)>) {
            children.swap(range);
        } else {
            for (auto &&element : range) {
                if constexpr (std::is_lvalue_reference_v<From>)
                    children.emplace_back(detail::adapt(std::forward<decltype(element)>(element)));
                else
                    children.emplace_back(detail::adapt(std::move(element)));
            }
        }
        if (keeps_all) /* So that no value is lost later for want of memory. */
            kept.reserve(children.size());
    }

    void keep(size_t, value &&from) { kept.push_back(std::move(from)); }
    values all() { return std::move(kept); }

    std::vector<settled<Op>> children;
    values kept;
};

/* A std::array needs no allocation. */
template <class X, size_t n, class Op> struct range_storage<std::array<X, n>, Op> {
    using value = stored<typename Op::value_type>;
    using values = std::array<value, n>;

    template <class From>
    range_storage(From &&range, bool)
        : range_storage(std::forward<From>(range), std::make_index_sequence<n>())
    {
    }

    template <class From, size_t... i>
    range_storage(From &&range, std::index_sequence<i...>)
        : children{settled<Op>(detail::adapt(std::get<i>(std::forward<From>(range))))...}
    {
    }

    void keep(size_t index, value &&from) { kept[index].emplace(std::move(from)); }
    values all() { return all(std::make_index_sequence<n>()); }
    template <size_t... i> values all(std::index_sequence<i...>)
    {
        return {std::move(*kept[i])...};
    }

    std::array<settled<Op>, n> children;
    std::array<std::optional<value>, n> kept;
};

template <rule how, class Storage>
using range_value = std::conditional_t<is_race(how), std::pair<size_t, typename Storage::value>,
                                       typename Storage::values>;

template <rule how, class Storage>
class [[nodiscard]] range_op : public typed_op<range_op<how, Storage>, range_value<how, Storage>>
{
    using T = range_value<how, Storage>;

  public:
    template <class Range>
    range_op(std::in_place_t, Range &&range) : storage_(std::forward<Range>(range), !is_race(how))
    {
    }

    sley_op *make() noexcept
    {
        constexpr size_t few = 16;
        size_t n = storage_.children.size();
        sley_op *on_stack[few] = {};
        sley_op **ops = n <= few ? on_stack : new (std::nothrow) sley_op *[n];
        if (!ops)
            return nullptr;
        for (size_t i = 0; i < n; i++)
            ops[i] = storage_.children[i].make();
        sley_op *group = combine<how>(ops, n);
        if (n > few)
            delete[] ops;
        return group;
    }

    result<T> take(ssize_t code)
    {
        verdict<how> judge(code);
        result<T> outcome;
        for (size_t i = 0; i < storage_.children.size(); i++) {
            judge.take(storage_.children[i], i, [&](auto &value) {
                if constexpr (is_race(how))
                    outcome.emplace(i, std::move(value));
                else
                    storage_.keep(i, std::move(value));
            });
        }
        if (judge.failed())
            outcome.set_failure(judge.why());
        else if constexpr (!is_race(how))
            outcome.emplace(storage_.all());
        return outcome;
    }

  private:
    Storage storage_;
};

template <class Range> using element_of = decltype(*std::begin(std::declval<Range &>()));

template <rule how, class Range> auto group_of_range(Range &&range)
{
    using element = std::conditional_t<std::is_lvalue_reference_v<Range>, element_of<Range>,
                                       std::remove_reference_t<element_of<Range>>>;
    using storage = range_storage<plain<Range>, op_for<element>>;
    return range_op<how, storage>(std::in_place, std::forward<Range>(range));
}

template <rule how, class... Xs> auto group(Xs &&...xs)
{
    if constexpr (sizeof...(Xs) == 1 && !(is_op<Xs> && ...))
        return group_of_range<how>(std::forward<Xs>(xs)...);
    else
        return group_op<how, op_for<Xs>...>(std::in_place, detail::adapt(std::forward<Xs>(xs))...);
}

} // namespace detail

/** Runs all side by side and waits for all, as sley_all_of() does. Its value is a std::tuple of
 * theirs, or it fails as the first to fail did. Given one range of ops, its value is a std::vector,
 * or a std::array for a std::array. */
template <class... Xs> auto all_of(Xs &&...xs)
{
    return detail::group<detail::rule::all_of>(std::forward<Xs>(xs)...);
}

/** As all_of(), but the first failure cancels the rest. */
template <class... Xs> auto all_ok(Xs &&...xs)
{
    return detail::group<detail::rule::all_ok>(std::forward<Xs>(xs)...);
}

/** Runs all side by side until one ends, as sley_any_of() does. Its value is a std::variant with
 * the winner's value at the winner's index, or it fails as the winner did. Given one range of ops,
 * its value is a std::pair of the index and the value. */
template <class... Xs> auto any_of(Xs &&...xs)
{
    return detail::group<detail::rule::any_of>(std::forward<Xs>(xs)...);
}

/** As any_of(), but only a success wins. */
template <class... Xs> auto any_ok(Xs &&...xs)
{
    return detail::group<detail::rule::any_ok>(std::forward<Xs>(xs)...);
}

} // namespace sley

#endif
