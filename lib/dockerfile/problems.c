#include "dockerfile/problems.h"

#include <stdlib.h>

#include "base/text.h"

void problems_add(struct problems *problems, size_t line, const struct error *error)
{
	size_t at = problems->count;

	items_each(problem, problems->items, problems->count)
		if (same(problem->error.text, error->text))
			return;
	if (problems->count == MAX_PROBLEMS) {
		problems->is_incomplete = true;
		return;
	}
	problems->items = reallocate(problems->items, ++problems->count, sizeof *problems->items);
	for (; at && problems->items[at - 1].line > line; at--)
		problems->items[at] = problems->items[at - 1];
	problems->items[at] = (struct problem){ line, *error };
}

void problems_free(struct problems *problems)
{
	free(problems->items);
	*problems = (struct problems){ 0 };
}
