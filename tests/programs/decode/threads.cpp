// Four threads at ordinary C++ work: containers, strings, virtual calls, sorting and a shared lock.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <regex>
#include <sstream>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

namespace
{
struct Order {
	virtual ~Order() = default;
	virtual long value(long price) const = 0;
};

struct Buy : Order {
	long value(long price) const override
	{
		return -price;
	}
};

struct Sell : Order {
	long value(long price) const override
	{
		return price - price / 100;
	}
};

std::mutex totals_lock;
std::map<std::string, long> totals;

std::vector<std::string> make_messages(std::mt19937 &random)
{
	std::vector<std::string> messages;

	for (int i = 0; i < 200; i++) {
		std::ostringstream text;

		text << (random() % 2 ? "buy " : "sell ") << "sym" << random() % 500 << ' '
		     << random() % 100000;
		messages.push_back(text.str());
	}
	std::sort(messages.begin(), messages.end());
	return messages;
}

void work(unsigned seed, long rounds)
{
	const std::regex form("(buy|sell) (\\w+) (\\d+)");
	std::mt19937 random(seed);

	for (long round = 0; round < rounds; round++) {
		std::unordered_map<std::string, long> book;
		std::smatch parts;

		for (const std::string &message : make_messages(random)) {
			std::unique_ptr<Order> order;

			std::regex_match(message, parts, form);
			if (parts[1] == "buy")
				order = std::make_unique<Buy>();
			else
				order = std::make_unique<Sell>();
			book[parts[2]] += order->value(std::stol(parts[3]));
		}
		std::lock_guard<std::mutex> guard(totals_lock);

		for (const auto &entry : book)
			totals[entry.first] += entry.second;
	}
}
} // namespace

int main(int argc, char **argv)
{
	long rounds = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 1;
	std::vector<std::thread> threads;

	for (unsigned seed = 1; seed <= 4; seed++)
		threads.emplace_back(work, seed, rounds);
	for (std::thread &thread : threads)
		thread.join();
	std::printf("%zu symbols\n", totals.size());
}
