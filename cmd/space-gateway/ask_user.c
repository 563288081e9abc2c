#include "ask_user.h"

#include <stdlib.h>

#include "base/text.h"
#include "egress_log.h"

/* This bounds how many questions a guest can put to its user at once. */
#define MAX_QUESTIONS 64
/* For this long after a question has expired, a client's retries are refused without a wait. */
#define REPEAT_AFTER SECONDS(60)

static struct {
	pthread_mutex_t lock;
	struct question {
		char *destination;
		deadline_t expires, forgotten;
	} items[MAX_QUESTIONS];
} questions = { .lock = PTHREAD_MUTEX_INITIALIZER };

bool ask_user_applies(const struct flow *flow, const struct policy_verdict *verdict)
{
	return !verdict->allowed && verdict->by_default && flow_policy(flow)->ask_seconds;
}

/* Returns when the question about DESTINATION expires, or 0 if there are too many questions. */
static deadline_t find_or_add(const char *destination, uint64_t timeout_ms, bool *is_new)
{
	struct question *unused = NULL;

	items_each(question, &questions.items[0], MAX_QUESTIONS) {
		if (deadline_left(question->forgotten) == 0)
			unused = question;
		else if (same(question->destination, destination))
			return question->expires;
	}
	if (!unused)
		return 0;
	free(unused->destination);
	*unused = (struct question){ copy_string(destination), deadline_in(timeout_ms),
				     deadline_in(timeout_ms + REPEAT_AFTER) };
	*is_new = true;
	return unused->expires;
}

deadline_t ask_user(const struct flow *flow, const struct authorization *authorization)
{
	const struct policy_query *query = &authorization->query;

	if (!ask_user_applies(flow, &authorization->verdict))
		return 0;

	const uint64_t timeout_ms = SECONDS(flow_policy(flow)->ask_seconds);
	const struct address_text address = address_format(&query->address);
	autofree char *destination =
		format_string("%s %s %u", protocol_names[query->protocol],
			      query->name ? query->name : address.text, query->port);
	bool is_new = false;

	pthread_mutex_lock(&questions.lock);

	const deadline_t expires = find_or_add(destination, timeout_ms, &is_new);

	pthread_mutex_unlock(&questions.lock);
	if (is_new)
		egress_log_question(query, authorization->verdict.rule, realtime_ms() + timeout_ms);
	return deadline_left(expires) ? expires : 0;
}
