/* The route by which a client on another machine reaches a session of ../commands/. */
#include "routes.h"

#include <netinet/tcp.h>

#include "remote/protocol.h"

int upgrade_to_commands(struct request *request)
{
	struct buffered_socket *client = request->client;

	if (!headers_have_token(&request->head.headers, "upgrade", REMOTE_UPGRADE))
		return refuse(
			request, FAULT_INVALID,
			"this route is for the command-line tools; see SPACE_HOST in space(7)");
	if (tool_begin_with_verb(request, VERB_COMMAND_SESSION, NULL) < 0)
		return -1;
	/* The session's heartbeats then reveal a lost client, but not one that is merely stopped.
	 */
	setsockopt(client->output, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){ SILENCE_TIMEOUT },
		   sizeof(int));
	headers_add(&request->fields, "Connection", "Upgrade");
	headers_add(&request->fields, "Upgrade", REMOTE_UPGRADE);
	reply_begin(request, 101, FRAMING_CLOSE);
	do {
		buf_move(&request->tool.out, &client->in, client->in.size);
		buf_move(&client->out, &request->tool.in, request->tool.in.size);
	} while (!request->tool.ended && (!client->ended || request->tool.out.size) &&
		 pump(request, -1, client->out.size ? deadline_in(MAX_STALL_MS) : NEVER) ==
			 PUMP_CONTINUE);
	/* The client's last frames may have arrived together with the end of its connection. */
	buf_move(&request->tool.out, &client->in, client->in.size);
	buf_send(&request->tool.out, request->tool.fd);
	return 0;
}
