// Containers, virtual calls and exceptions, for the milliseconds of CPU time in its argument.
#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

struct Check {
	virtual ~Check() = default;
	virtual void accept(const std::string &word) const = 0;
};

struct NoSevens : Check {
	void accept(const std::string &word) const override
	{
		if (word.find("77") != std::string::npos)
			throw std::invalid_argument(word);
	}
};

__attribute__((noinline)) static size_t count_words(const Check &check)
{
	std::map<std::string, int> counts;
	std::vector<std::string> words;

	for (int i = 0; i < 2000; i++)
		words.push_back("a rather long word " + std::to_string(i * 7919 % 5003));
	std::sort(words.begin(), words.end());
	for (const auto &word : words) {
		try {
			check.accept(word);
			counts[word]++;
		} catch (const std::invalid_argument &) {
			counts.erase(word);
		}
	}
	return counts.size();
}

int main(int, char **argv)
{
	size_t total = 0;

	while (clock() < atol(argv[1]) * CLOCKS_PER_SEC / 1000)
		total += count_words(NoSevens());
	return !total;
}
