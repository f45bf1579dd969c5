#include "pt-record/spans/sources/go_programs.h"

#include <sys/stat.h>

#include "common/elf/go_table.h"
#include "pt-record/system/proc.h"

int go_programs_find(struct error *err, struct go_programs *programs, uint32_t pid, uint64_t *ret)
{
	AUTO(elf_file_closep) struct elf_file *file = NULL;
	struct proc_path path = proc_path(proc_live_thread(pid), "exe");
	struct error unreadable;
	struct stat status;

	*ret = 0;
	if (stat(path.text, &status) < 0)
		return 0;
	if (!map_get(&programs->by_inode, status.st_ino) &&
	    map_put(err, &programs->by_inode, status.st_ino,
		    1 + (elf_file_open(&unreadable, path.text, &file) == 0 &&
			 go_table_find(file).bytes.size)) < 0)
		return -1;
	*ret = map_get(&programs->by_inode, status.st_ino) == 2 ? status.st_ino : 0;
	return 0;
}

void go_programs_free(struct go_programs *programs)
{
	map_free(&programs->by_inode);
}
