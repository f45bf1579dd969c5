# Reads lines of "OUTCOME TEST". A test that ran in several builds counts once: as failed if it
# failed in any, and as skipped only if it ran in none.
BEGIN { rank["skipped"] = 1; rank["passed"] = 2; rank["failed"] = 3 }

{
	test = substr($0, length($1) + 2)
	if (rank[$1] > rank[outcome[test]])
		outcome[test] = $1
}

END {
	for (test in outcome) {
		count[outcome[test]]++
		if (outcome[test] == "failed")
			print "FAILED " test
	}
	printf "%d skipped\n%d passed, %d failed\n", count["skipped"], count["passed"], count["failed"]
	exit count["failed"] > 0
}
