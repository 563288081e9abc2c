/* Derives a client's scope and name from the credentials of its process, or from its token. */
#include "commands.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/text.h"
#include "store/audit_files.h"
#include "store/tenant.h"

#define MAX_USER_NAME 64

/* These are the groups that the peer had when it connected, whatever the group database says. */
static bool peer_is_member(int socket, const struct ucred *peer)
{
	const struct group *group = getgrnam(USERS_GROUP);
	socklen_t size = 0;

	if (!group || peer->gid == group->gr_gid)
		return group != NULL;
	getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);

	autofree gid_t *groups = allocate(size + sizeof *groups);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
		return false;
	items_each(gid, groups, size / sizeof *groups)
		if (*gid == group->gr_gid)
			return true;
	return false;
}

/*
 * A user is known by the number of the uid if the name cannot be part of a scope, or could be
 * mistaken for such a number. A failed look-up is an error, as it would change the user's scope.
 */
static char *name_of(uid_t uid, struct error *err)
{
	errno = 0;

	const struct passwd *account = getpwuid(uid);

	if (!account && errno && errno != ENOENT && errno != ESRCH) {
		error_set_errno(err, "cannot look up the user with uid %u", uid);
		return NULL;
	}
	if (account && plain_name_check(account->pw_name, MAX_USER_NAME, "", NULL) == 0 &&
	    !consists_of(account->pw_name, DIGITS, MAX_USER_NAME))
		return copy_string(account->pw_name);
	return format_string("%u", uid);
}

static void set_payer(const struct store *store, const char *kind, const char *name,
		      struct command_user *user)
{
	user->payer.scope = user->caller.scope;
	user->payer.tenant = tenant_find(store, &user->caller.scope);
	snprintf(user->payer.name, sizeof user->payer.name, "the %s %s", kind, name);
}

int command_user_from_peer(const struct store *store, int socket, struct command_user *user,
			   struct error *err)
{
	struct ucred peer;

	*user = (struct command_user){ 0 };
	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) < 0)
		return fail_errno(err, "cannot identify the client");

	autofree char *name = name_of(peer.uid, err);

	if (!name)
		return -1;
	if (peer.uid && !peer_is_member(socket, &peer))
		return fail(err, STATUS_DENIED, NOT_A_MEMBER_MESSAGE, name);
	COPY_INTO(user->caller.actor, name);
	if (peer.uid) {
		snprintf(user->caller.scope.path, sizeof user->caller.scope.path, USERS_SCOPE "/%s",
			 name);
		/* This makes the scope a tenant. It may fail on a full store, which `rm` must not.
		 */
		audit_grant_budget(store, &user->caller.scope, NULL);
	}
	snprintf(user->payer.id, sizeof user->payer.id, "uid %u", peer.uid);
	set_payer(store, "user", name, user);
	return 0;
}

void command_user_from_token(const struct store *store, const struct token *token,
			     struct command_user *user)
{
	*user = (struct command_user){ .caller.scope = token->scope,
				       .has_token = true,
				       .read_only = token->read_only };
	snprintf(user->caller.actor, sizeof user->caller.actor, "token:%s", token->name);
	COPY_INTO(user->payer.id, token->id);
	set_payer(store, "token", token->name, user);
}
