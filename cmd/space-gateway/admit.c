#include "admit.h"

#include <string.h>

#include "base/text.h"
#include "dial.h"
#include "log.h"
#include "names.h"
#include "resolve.h"

/*
 * Whether the guest dialled what we gave it for this very name, which it may still look up, and the
 * name has to be used: the address is a stand-in, or a proxy would put it in place of the Host.
 */
static bool dialled_by_name(const struct connection *connection, const struct question *question)
{
	autolist struct list names = { 0 };
	const char *name = question->name;

	if (!name || !(is_stand_in(&connection->address) ||
		       (config.proxy_host && question->protocol == PROTOCOL_HTTP)))
		return false;
	names_for(&connection->address, &names);
	return list_has(&names, name) &&
	       flow_decide(connection->flow,
			   &(struct question){ .protocol = PROTOCOL_DNS, .name = name })
		       .allowed;
}

bool admit(const struct connection *connection, struct admission *admission)
{
	struct question *question = &admission->question;

	question->port = connection->port;
	question->provenance = NO_ADDRESS;
	admission->verdict = flow_decide(connection->flow, question);
	admission->look_up = admission->verdict.allowed || (admission->verdict.by_default &&
							    dialled_by_name(connection, question));
	if (admission->look_up)
		return true;
	question_set_address(question, GUEST_CHOSE, &connection->address);
	admission->verdict = flow_decide(connection->flow, question);
	return admission->verdict.allowed;
}

bool admit_again(const struct connection *connection, const struct question *earlier,
		 struct admission *admission)
{
	struct question question = *earlier;

	question.name = admission->question.name;
	question.method = admission->question.method;
	question.target = admission->question.target;

	const struct verdict verdict = flow_decide(connection->flow, &question);

	if (verdict.allowed)
		*admission = (struct admission){ question, verdict, false };
	return verdict.allowed;
}

bool admit_tcp(const struct connection *connection, struct admission *admission, char **name)
{
	autolist struct list names = { 0 };
	struct question *question = &admission->question;
	const char *chosen = NULL;
	int best = -1;

	*admission = (struct admission){ .question = { .protocol = PROTOCOL_TCP,
						       .port = connection->port } };
	names_for(&connection->address, &names);
	/* We cannot tell which of an address's names is meant: a deny of any counts, then an allow.
	 */
	for (size_t i = 0; i < names.count; i++) {
		question->name = names.items[i];

		const struct verdict verdict = flow_decide(connection->flow, question);
		const int weight = verdict.by_default ? 0 : verdict.allowed ? 1 : 2;

		if (weight > best) {
			best = weight;
			chosen = names.items[i];
		}
	}
	*name = chosen ? copy_string(chosen) : NULL;
	question->name = *name;
	if (is_stand_in(&connection->address))
		return admit(connection, admission);
	question_set_address(question, chosen && best == 1 ? WE_RESOLVED : GUEST_CHOSE,
			     &connection->address);
	admission->verdict = flow_decide(connection->flow, question);
	return admission->verdict.allowed;
}

/* Judges the question as it now stands, since the policy may have changed, and dials if it passes.
 */
static int try_address(struct flow *flow, struct admission *admission, enum manner manner,
		       bool tunnel, struct grant *grant, struct channel *upstream,
		       struct error *err)
{
	admission->verdict = flow_decide(flow, &admission->question);
	if (!admission->verdict.allowed)
		return fail(err, STATUS_DENIED, "%s", admission->verdict.rule);
	grant_hold(flow, grant, &admission->question);
	flow->errand = grant;

	const int result = dial(flow, &admission->question, manner, tunnel, upstream, err);

	flow->errand = NULL;
	return result;
}

/* The proxy will find the address itself, so the name is judged as if that were any public one. */
static int leave_to_proxy(struct flow *flow, struct admission *admission, bool tunnel,
			  struct grant *grant, struct channel *upstream, struct error *err)
{
	struct question *question = &admission->question;

	if (!strchr(question->name, '.') || ends_with(question->name, ".localhost"))
		return fail(err, STATUS_FAILED, "the name has no address");
	question->provenance = SOMEWHERE_PUBLIC;
	return try_address(flow, admission, DIAL_PATIENTLY, tunnel, grant, upstream, err);
}

static int try_resolved(struct flow *flow, struct admission *admission, bool tunnel,
			struct grant *grant, struct channel *upstream, struct error *err)
{
	const struct dns_answer answer = resolve(flow, admission->question.name);
	struct error attempt;

	/* A guest must not get past the guardrails by using up its look-ups. */
	if (!answer.count && config.proxy_host && answer.code != ns_r_refused)
		return leave_to_proxy(flow, admission, tunnel, grant, upstream, err);
	if (!answer.count)
		return fail(err, STATUS_FAILED, "%s", resolve_failure(&answer));
	/* The proxy may take any of the addresses, so all must pass. */
	for (size_t i = 0; i < answer.count && config.proxy_host; i++) {
		question_set_address(&admission->question, WE_RESOLVED, &answer.addresses[i]);
		if (i + 1 == answer.count || !flow_decide(flow, &admission->question).allowed)
			return try_address(flow, admission, DIAL_PATIENTLY, tunnel, grant, upstream,
					   err);
	}
	for (size_t i = 0; i < answer.count; i++) {
		const bool more =
			i + 1 < answer.count && address_is_v4(&answer.addresses[i + 1]) ==
							address_is_v4(&answer.addresses[i]);

		question_set_address(&admission->question, WE_RESOLVED, &answer.addresses[i]);
		if (try_address(flow, admission, more ? DIAL_HASTILY : DIAL_PATIENTLY, tunnel,
				grant, upstream, &attempt) == 0)
			return 0;
		if (i == 0 || (err->status == STATUS_DENIED && attempt.status != STATUS_DENIED))
			*err = attempt;
	}
	return -1;
}

int admission_open(struct connection *connection, struct admission *admission, bool tunnel,
		   struct grant *grant, struct channel *upstream, struct error *err)
{
	struct flow *flow = connection->flow;
	const int result = admission->look_up
				   ? try_resolved(flow, admission, tunnel, grant, upstream, err)
				   : try_address(flow, admission, DIAL_PATIENTLY, tunnel, grant,
						 upstream, err);

	if (result == 0 || err->status == STATUS_DENIED)
		log_verdict(&admission->question, &admission->verdict);
	else
		log_failure(&admission->question, err->text);
	return result;
}
