/* elfutils 0.192, which Debian 13 has, left these out of libelf.a and libdw.a (its bug 32293).
 * `make static` links them last, from an archive, so they serve only where they are missing.
 *
 * Each is the function of <search.h> on a struct that begins with the tree's root. They take no
 * lock, as elfutils itself takes none unless it was built with its experimental thread safety. */
#include <search.h>
#include <stddef.h>

typedef int compare_keys(const void *, const void *);
typedef void free_key(void *);

void eu_search_tree_init(void **root);
void eu_search_tree_fini(void **root, free_key *release);
void eu_tdestroy(void **root, free_key *release);
void *eu_tsearch(const void *key, void **root, compare_keys *compare);
void *eu_tfind(const void *key, void **root, compare_keys *compare);
void *eu_tdelete(const void *key, void **root, compare_keys *compare);

void eu_search_tree_init(void **root)
{
	*root = NULL;
}

void eu_search_tree_fini(void **root, free_key *release)
{
	eu_tdestroy(root, release);
}

void eu_tdestroy(void **root, free_key *release)
{
	tdestroy(*root, release);
	*root = NULL;
}

void *eu_tsearch(const void *key, void **root, compare_keys *compare)
{
	return tsearch(key, root, compare);
}

void *eu_tfind(const void *key, void **root, compare_keys *compare)
{
	return tfind(key, root, compare);
}

void *eu_tdelete(const void *key, void **root, compare_keys *compare)
{
	return tdelete(key, root, compare);
}
