#include "store/caller.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "remote/user.h"

static int read_scope(struct scope *scope, struct error *err)
{
	const char *text = getenv("SPACE_SCOPE");

	return scope_parse(text ? text : "/", scope, err);
}

int caller_check(struct error *err)
{
	const char *actor = caller_actor();
	struct scope scope;

	if (actor && (strlen(actor) > MAX_ACTOR || !utf8_valid(actor)))
		return fail(err, STATUS_INVALID,
			    "SPACE_ACTOR must be valid UTF-8 of at most %d bytes", MAX_ACTOR);
	return read_scope(&scope, err) < 0 ? fail_context(err, "SPACE_SCOPE") : 0;
}

struct scope caller_scope(void)
{
	struct scope scope;

	return read_scope(&scope, NULL) < 0 ? (struct scope){ "nowhere" } : scope;
}

bool caller_is_confined(void)
{
	return caller_scope().path[0] != '\0';
}

bool caller_can_see(const char *scope)
{
	const struct scope own = caller_scope();

	return scope_contains(&own, scope);
}

const char *caller_actor(void)
{
	const char *actor = getenv("SPACE_ACTOR");

	return actor && *actor ? actor : NULL;
}

int caller_require_scope(const struct scope *scope, struct error *err)
{
	if (caller_check(err) < 0)
		return -1;
	return caller_can_see(scope_text(scope))
		       ? 0
		       : fail(err, STATUS_DENIED, "%s is outside the caller's scope, %s",
			      scope_text(scope), caller_scope().path);
}

int caller_require_unconfined(struct error *err)
{
	if (user_is_served())
		return fail(
			err, STATUS_DENIED,
			"this is administration, and needs root on the host itself; try sudo there");
	return caller_require_scope(&(struct scope){ "" }, err) < 0
		       ? fail_context(err, "this operation needs access to the whole store")
		       : 0;
}
