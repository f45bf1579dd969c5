// Templates, lambdas, virtual calls and an exception, with much of the library inlined.
#include <algorithm>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <regex>
#include <stdexcept>
#include <vector>

namespace text
{
struct Counter {
	virtual ~Counter() = default;
	virtual void add(const std::string &word) = 0;
};

template <typename Count> struct Index : Counter {
	std::map<std::string, Count> counts;

	__attribute__((noinline)) void add(const std::string &word) override
	{
		if (word == "stop")
			throw std::runtime_error(word);
		counts[word]++;
	}
};
} // namespace text

int main()
{
	auto index = std::make_unique<text::Index<long>>();
	std::string input = "the quick brown fox jumps over the lazy dog stop";
	std::regex word("[a-z]+");
	std::vector<std::pair<std::string, long>> sorted;

	try {
		for (std::sregex_iterator at(input.begin(), input.end(), word), end; at != end;
		     ++at)
			index->add(at->str());
	} catch (const std::exception &) {
		sorted.assign(index->counts.begin(), index->counts.end());
	}
	std::sort(sorted.begin(), sorted.end(),
		  [](auto &a, auto &b) { return a.second > b.second; });
	std::function<void()> show = [&] { std::cout << sorted[0].first << '\n'; };
	show();
}
