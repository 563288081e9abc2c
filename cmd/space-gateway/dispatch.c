#include <string.h>

#include "base/text.h"
#include "dial.h"
#include "idle.h"
#include "log.h"
#include "proxy.h"
#include "screen.h"
#include "secrets.h"
#include "tls.h"
#include "veil.h"

/* Idle origins of one connection past this are closed, oldest first. */
#define MAX_ORIGINS 160
#define REUSE_TIME SECONDS(60)

static bool is_free(const struct origin *origin)
{
	return origin->h2 ? nghttp2_session_check_request_allowed(origin->h2)
			  : !origin->users && !origin->channel.in.size;
}

/* Finds an origin for the same name whose address this request may go to, a free one if possible.
 */
static struct origin *find_origin(const struct proxy *proxy, bool can_replay,
				  struct admission *admission)
{
	struct origin *found = NULL;

	for (struct origin *origin = proxy->origins; origin && !(found && is_free(found));
	     origin = origin->next) {
		const struct question *earlier = &origin->grant.question;

		if (!origin->spent && !origin->channel.ended && (can_replay || !origin->unproven) &&
		    same_or_null(earlier->name, admission->question.name) &&
		    (!found || is_free(origin)) &&
		    admit_again(proxy->connection, earlier, admission))
			found = origin;
	}
	return found;
}

static void adopt_origin(struct proxy *proxy, struct origin *origin)
{
	size_t count = 0;

	for (struct origin *other = proxy->origins; other; other = other->next)
		other->spent |= ++count >= MAX_ORIGINS;
	origin->proxy = proxy;
	origin->next = proxy->origins;
	proxy->origins = origin;
}

static struct origin *add_origin(struct proxy *proxy)
{
	struct origin *origin = allocate(sizeof *origin);

	*origin = (struct origin){
		.channel = CHANNEL(-1),
		.too_old = deadline_in(REUSE_TIME),
		.for_h2 = proxy->h2 != NULL,
		/* Many proxies give tunnels only to port 443. */
		.through_proxy = config.proxy_host && !proxy->connection->server_name && !proxy->h2,
		.spent = true, /* until it is connected */
	};
	adopt_origin(proxy, origin);
	return origin;
}

/* The guest takes its connection for new and would not try again, so we must be able to. */
static struct origin *borrow_origin(struct proxy *proxy, struct exchange *exchange,
				    struct admission *admission)
{
	struct origin *origin = exchange_can_replay(exchange) ? idle_take(proxy, admission) : NULL;

	if (origin) {
		adopt_origin(proxy, origin);
		origin->unproven = true;
		log_verdict(&admission->question, &admission->verdict);
	}
	return origin;
}

static int open_first(struct origin *origin, struct admission *admission, struct error *err)
{
	struct connection *connection = origin->proxy->connection;
	bool h2 = origin->proxy->h2;

	if (admission_open(connection, admission, !origin->through_proxy, &origin->grant,
			   &origin->channel, err) < 0)
		return -1;
	if (connection->server_name) {
		channel_start_tls(&origin->channel,
				  tls_client(connection->server_name, connection->port,
					     h2 ? OFFER_BOTH : OFFER_HTTP1));
		if (channel_handshake(connection->flow, &origin->channel, err) < 0) {
			log_failure(&admission->question, err->text);
			return -1;
		}
		h2 = tls_chose_h2(origin->channel.tls);
	}
	if (h2)
		h2_open_origin(origin);
	return 0;
}

/* One more beside a busy one of HTTP/1. The guest's other streams do not wait for it. */
static int open_another(struct origin *origin, const struct admission *admission, struct error *err)
{
	struct connection *connection = origin->proxy->connection;

	log_verdict(&admission->question, &admission->verdict);
	grant_hold(connection->flow, &origin->grant, &admission->question);
	if (dial(connection->flow, &admission->question, DIAL_IN_BACKGROUND, true, &origin->channel,
		 err) < 0) {
		log_failure(&admission->question, err->text);
		return -1;
	}
	if (connection->server_name)
		channel_start_tls(&origin->channel, tls_client(connection->server_name,
							       connection->port, OFFER_HTTP1));
	return 0;
}

static int deny(const struct admission *admission, struct error *err)
{
	log_verdict(&admission->question, &admission->verdict);
	return fail(err, STATUS_DENIED, "%s", admission->verdict.rule);
}

/* Logs whatever it decides. */
static struct origin *provide_origin(struct proxy *proxy, struct exchange *exchange,
				     struct admission *admission, struct error *err)
{
	const char *name = admission->question.name;
	struct origin *known = find_origin(proxy, exchange_can_replay(exchange), admission);

	if (known && is_free(known)) {
		log_verdict(&admission->question, &admission->verdict);
		return known;
	}
	if (!known && !admit(proxy->connection, admission)) {
		deny(admission, err);
		return NULL;
	}

	struct origin *origin = known ? NULL : borrow_origin(proxy, exchange, admission);

	if (origin)
		return origin;
	if (name && same_or_null(name, proxy->unreachable)) {
		*err = proxy->why_unreachable;
		log_failure(&admission->question, err->text);
		return NULL;
	}
	origin = add_origin(proxy);
	if ((known && !known->h2 ? open_another(origin, admission, err)
				 : open_first(origin, admission, err)) < 0) {
		if (err->status != STATUS_DENIED && !proxy->unreachable) {
			proxy->unreachable = copy_optional(name);
			proxy->why_unreachable = *err;
		}
		return NULL;
	}
	if (origin->grant.revoked) {
		error_set(err, STATUS_DENIED, "the policy has just changed");
		return NULL;
	}
	origin->spent = false;
	return origin;
}

static int check_authority(const struct proxy *proxy, const char *name, uint16_t port,
			   struct error *err)
{
	const struct connection *connection = proxy->connection;

	if (connection->server_name && !same_or_null(name, connection->server_name))
		return fail(err, STATUS_DENIED, "the authority differs from the SNI");
	if (name && port && port != connection->port)
		return fail(err, STATUS_DENIED,
			    "the authority has another port than the connection");
	return 0;
}

static void prepare_fields(struct exchange *exchange, const struct verdict *verdict, bool h2)
{
	struct http_head *head = &exchange->request.head;
	const bool takes_trailers = fields_have_token(&head->fields, "te", "trailers");

	/* After any other upgrade, such as to h2c, requests would pass unjudged. */
	exchange->websocket = !h2 && !head->old && same(head->method, "GET") &&
			      message_is_bare(&exchange->request) &&
			      fields_have_token(&head->fields, "upgrade", "websocket") &&
			      fields_have_token(&head->fields, "connection", "upgrade");
	exchange->keep_alive = fields_have_token(&head->fields, "connection", "keep-alive");
	screen_hop(&head->fields);
	screen_rerouting(&head->fields, verdict->narrow);
	if (takes_trailers)
		fields_add(&head->fields, "te", "trailers");
}

static bool authenticates_connection(const struct fields *fields)
{
	return fields_have_token(fields, "authorization", "NTLM") ||
	       fields_have_token(fields, "authorization", "Negotiate");
}

static void answer_error(const struct connection *connection, struct exchange *exchange,
			 const char *name, const struct error *err)
{
	const struct address_text dialled = address_format(&connection->address);
	const char *host = name ? name : dialled.text;

	if (err->status == STATUS_DENIED)
		exchange_answer(exchange, 403, "the sandbox's network policy refuses %s:%u (%s)",
				host, connection->port, err->text);
	else
		exchange_answer(exchange, err->status == STATUS_INVALID ? 400 : 502, "%s: %s", host,
				err->text);
}

void dispatch(struct proxy *proxy, struct exchange *exchange)
{
	const struct connection *connection = proxy->connection;
	const struct http_head *head = &exchange->request.head;
	autofree char *name = NULL;
	uint16_t port = 0;
	struct error err;
	const int screened = screen_request(exchange, &name, &port, &err);
	const bool has_method = head->method && strlen(head->method) <= MAX_METHOD;
	struct admission admission = { .question = {
					       .protocol = connection->server_name ? PROTOCOL_HTTPS
										   : PROTOCOL_HTTP,
					       .name = name ? name : connection->server_name,
					       .port = connection->port,
					       .method = has_method ? head->method : NULL,
					       .target = head->target,
				       } };
	struct origin *origin = NULL;

	exchange->judged = true;
	if (screened < 0 || check_authority(proxy, name, port, &err) < 0)
		log_refusal(&admission.question, err.text);
	else
		origin = provide_origin(proxy, exchange, &admission, &err);
	if (!origin) {
		answer_error(connection, exchange, admission.question.name, &err);
		return;
	}
	grant_hold(connection->flow, &exchange->grant, &admission.question);
	grant_hold(connection->flow, &origin->grant, &admission.question);
	if (origin->unproven)
		exchange_keep_for_replay(exchange);
	prepare_fields(exchange, &admission.verdict, proxy->h2);
	if (!secrets_apply(connection, exchange))
		return;
	if (exchange->veil && connection->server_name)
		veil_heed_pauses(exchange->veil, origin->channel.fd);
	exchange->origin = origin;
	origin->exchange = origin->h2 ? NULL : exchange;
	origin->users++;
	origin->served++;
	origin->personal |= authenticates_connection(&head->fields);
}
