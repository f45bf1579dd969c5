#include "pt-record/system/picker.h"

#include "common/util/text.h"
#include "pt-record/system/helper.h"

void picker_free(struct picker *picker)
{
	buffer_free(&picker->rows);
}

bool picker_has_user(void)
{
	return isatty(STDERR_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp();
}

void picker_add(struct picker *picker, const char *key, const char *label)
{
	escape_text(&picker->rows, key);
	buffer_printf(&picker->rows, "\t");
	escape_text(&picker->rows, label);
	buffer_printf(&picker->rows, "\n");
}

int picker_choose(struct error *err, const struct picker *picker, const char *remedy, char **ret)
{
	AUTO(buffer_free) struct buffer prompt = { 0 }, answer = { 0 }, key = { 0 };

	buffer_printf(&prompt, "%s> ", picker->subject);

	/* The --no- options undo what FZF_DEFAULT_OPTS may have added to the answer. */
	const char *const fzf[] = { "fzf",
				    "--delimiter=\t",
				    "--with-nth=2",
				    "--no-multi",
				    "--no-print-query",
				    "--no-expect",
				    "--prompt",
				    buffer_text(&prompt),
				    picker->header ? "--header" : NULL,
				    picker->header,
				    NULL };

	if (buffer_check(err, &picker->rows) < 0)
		return -1;
	if (helper_run(err, fzf, buffer_span(&picker->rows), true, &answer) < 0)
		return error_append(err, "; %s", remedy);

	char *row = (char *)buffer_text(&answer), *tab = strchr(row, '\t');

	if (!tab)
		return error_set(err, "no %s was chosen", picker->subject);
	*tab = '\0';
	unescape_text(&key, row);
	*ret = strdup(buffer_text(&key));
	return *ret && !key.failed ? 0 : error_memory(err);
}
