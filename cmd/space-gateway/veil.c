#include "veil.h"

#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>

#include "base/text.h"
#include "channel.h"

#define PAUSE_MS 50
#define GRPC_PREFIX 5

struct veil *veil_provide(struct exchange *exchange)
{
	if (!exchange->veil) {
		exchange->veil = allocate(sizeof *exchange->veil);
		exchange->veil->pause = NEVER;
	}
	return exchange->veil;
}

void veil_heed_pauses(struct veil *veil, int socket)
{
	struct tcp_info link = { 0 };

	/* A wait for a window to open, which the guest could bring about, must not count as one. */
	getsockopt(socket, IPPROTO_TCP, TCP_INFO, &link, &(socklen_t){ sizeof link });
	veil->pause_ms = PAUSE_MS + 3 * (uint64_t)link.tcpi_rtt / 1000;
}

void veil_remove(struct exchange *exchange)
{
	autofree struct veil *veil = take(exchange->veil);

	if (veil) {
		mask_free(&veil->mask);
		message_free(&veil->raw);
		coding_close(veil->coding);
	}
}

void veil_screen_request(struct fields *fields)
{
	const bool said = fields_get(fields, "accept-encoding");
	const bool gzip = fields_have_token(fields, "accept-encoding", "gzip");

	fields_remove(fields, "accept-encoding");
	if (said)
		fields_add(fields, "Accept-Encoding", gzip ? "gzip" : "identity");
	fields_remove(fields, "grpc-accept-encoding");
	fields_remove(fields, "connect-accept-encoding");
	fields_remove(fields, "sec-websocket-extensions");
}

void veil_cover_head(const struct veil *veil, struct http_head *head)
{
	mask_in_place(&veil->mask, head->fields.text.data, head->fields.text.size);
	if (head->reason)
		mask_in_place(&veil->mask, head->reason, strlen(head->reason));
}

static bool is_framed(const char *content_type)
{
	autofree char *type = copy_string(content_type ? content_type : "");

	lower_case(type);
	return starts_with(type, "application/connect+") ||
	       (starts_with(type, "application/grpc") &&
		!starts_with(type, "application/grpc-web-text"));
}

static int pass_head(struct exchange *exchange, struct error *err)
{
	struct veil *veil = exchange->veil;
	struct http_head *head = &veil->raw.head;
	const char *coding = fields_get(&head->fields, "content-encoding");
	const char *type = fields_get(&head->fields, "content-type");
	const size_t codings = fields_count(&head->fields, "content-encoding");
	const bool bare = message_is_bare(&veil->raw) || head->status == 204 ||
			  head->status == 304 || same(exchange->request.head.method, "HEAD");
	const bool coded =
		coding && (codings > 1 || (*coding && strcasecmp(coding, "identity") != 0));

	veil->grpc = is_framed(type);
	/* Nobody waits for each piece of a body whose length is known. */
	if (veil->grpc || fields_get(&head->fields, "content-length"))
		veil->pause_ms = 0;
	if (coded && !bare) {
		veil->coding = codings == 1 && head->status != 206 ? coding_open(coding) : NULL;
		if (!veil->coding)
			return fail(err, STATUS_FAILED,
				    "its response is encoded so that a secret could not be masked");
	}
	/* Even with no body: how well a guess compresses beside the value tells how good it is. */
	if (coded)
		fields_remove(&head->fields, "content-length");
	veil_cover_head(veil, head);
	exchange->response.head = *head;
	*head = (struct http_head){ .status = head->status };
	exchange->response.ready = true;
	return 0;
}

/* Returns whether the first COUNT of the bytes end where a message does. */
static int follow_grpc(struct veil *veil, const struct buf *bytes, size_t count, struct error *err)
{
	for (size_t at = 0; at < count;) {
		if (veil->prefix_seen < GRPC_PREFIX) {
			const uint8_t byte = (uint8_t)bytes->data[at++];

			if (!veil->prefix_seen && (byte & 1))
				return fail(err, STATUS_FAILED,
					    "a compressed message could not be masked");
			veil->message_left =
				veil->prefix_seen++ ? veil->message_left << 8 | byte : 0;
		} else {
			const size_t left = count - at;
			const size_t size =
				left < veil->message_left ? left : (size_t)veil->message_left;

			at += size;
			veil->message_left -= size;
		}
		if (veil->prefix_seen == GRPC_PREFIX && !veil->message_left)
			veil->prefix_seen = 0;
	}
	return !veil->prefix_seen;
}

/* Sets RELEASE to how much of what the mask then holds may go. */
static int take_body(struct veil *veil, enum release *release, struct error *err)
{
	autobuf struct buf unpacked = { 0 };
	struct buf *plain = veil->coding ? &unpacked : &veil->raw.body;
	const int more =
		veil->coding ? coding_unpack(veil->coding, &veil->raw.body, plain, QUEUE_LIMIT) : 0;
	/* A whole HTTP/2 window at once would fill each buffer on the way to the guest. */
	const size_t count = veil->coding || plain->size < QUEUE_LIMIT ? plain->size : QUEUE_LIMIT;
	const int between = veil->grpc ? follow_grpc(veil, plain, count, err) : 0;

	if (more < 0)
		return fail(err, STATUS_FAILED, "its compressed response is damaged");
	veil->more = more;
	mask_take(&veil->mask, plain, count);
	*release = between ? RELEASE_ALL : RELEASE_SAFE;
	veil->pause = veil->pause_ms ? deadline_in(veil->pause_ms) : NEVER;
	return between < 0 ? -1 : 0;
}

static void give_body(struct veil *veil, enum release release, bool last, struct message *response)
{
	autobuf struct buf plain = { 0 };

	mask_release(&veil->mask, last ? RELEASE_ALL : release,
		     veil->coding ? &plain : &response->body);
	if (veil->coding)
		coding_pack(veil->coding, &plain, last, &response->body);
	if (release != RELEASE_SAFE || !veil->mask.held.size)
		veil->pause = NEVER;
	if (last) {
		response->trailers = veil->raw.trailers;
		veil->raw.trailers = (struct fields){ 0 };
		mask_in_place(&veil->mask, response->trailers.text.data,
			      response->trailers.text.size);
		response->ended = true;
	}
}

int veil_step(struct exchange *exchange, bool paused, struct error *err)
{
	struct veil *veil = exchange->veil;
	struct message *response = &exchange->response;
	const bool fresh = veil->raw.ready && !response->ready,
		   waiting = veil->raw.body.size || veil->more;
	enum release release = RELEASE_LIKELY;

	if (fresh && pass_head(exchange, err) < 0)
		return -1;
	if (!response->ready || response->ended ||
	    (waiting && response->body.size >= QUEUE_LIMIT)) {
		veil->pause = NEVER;
		return fresh;
	}
	if (!waiting && !veil->raw.ended && !(paused && deadline_left(veil->pause) == 0))
		return fresh;
	if (waiting && take_body(veil, &release, err) < 0)
		return -1;

	const bool last = veil->raw.ended && !veil->raw.body.size && !veil->more;

	if (last && veil->coding && !coding_is_whole(veil->coding))
		return fail(err, STATUS_FAILED, "its compressed response is cut off");
	give_body(veil, release, last, response);
	return 1;
}
