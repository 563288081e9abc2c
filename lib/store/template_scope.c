#include "store/template_scope.h"

#include <string.h>

#include "base/text.h"
#include "store/caller.h"
#include "store/template.h"
#include "store/template_name.h"

int template_scope_load(const struct json *defaults, struct template_scope *scope,
			struct error *err)
{
	const struct json *owner = json_get(defaults, "scope");

	if (defaults->type != JSON_OBJECT || (owner && owner->type != JSON_STRING))
		return fail(err, STATUS_FAILED, "the template's scope is malformed");
	scope->private = json_true(defaults, "private");
	return scope_parse(owner ? owner->text : "/", &scope->owner, err);
}

void template_scope_save(const struct template_scope *scope, struct json *defaults)
{
	json_remove(defaults, "scope");
	json_remove(defaults, "private");
	if (*scope->owner.path)
		json_add_string(defaults, "scope", scope->owner.path);
	if (scope->private)
		json_add_bool(defaults, "private", true);
}

bool template_scope_is_visible_to(const struct template_scope *scope, const struct scope *caller)
{
	return scope_contains(caller, scope_text(&scope->owner)) ||
	       (!scope->private && scope_contains(&scope->owner, scope_text(caller)));
}

void template_scope_narrow(struct template_scope *scope, const struct template_scope *limit)
{
	if (same(scope->owner.path, limit->owner.path)) {
		scope->private |= limit->private;
	} else if (scope_contains(&scope->owner, scope_text(&limit->owner))) {
		*scope = scope->private ? *scope : *limit;
	} else if (scope_contains(&limit->owner, scope_text(&scope->owner))) {
		*scope = limit->private ? *limit : *scope;
	} else {
		while (!scope_contains(&scope->owner, scope_text(&limit->owner)))
			scope_to_parent(&scope->owner);
		scope->private = true;
	}
}

int template_target_init(struct template_target *target, const char *reference, const char *scope,
			 bool private, struct error *err)
{
	autofree char *name = copy_bytes(reference, strcspn(reference, ":"));
	struct scope user;

	*target = (struct template_target){ .reference = reference,
					    .scope = { caller_scope(), private },
					    .scope_given = scope != NULL,
					    .private_given = private };
	if (template_check_reference(reference, err) < 0 ||
	    (scope && scope_parse(scope, &target->scope.owner, err) < 0))
		return -1;
	/* A template with one of a user's own names belongs to that user. */
	template_name_parse(name, &user);
	if (!scope && !scope_contains(&user, scope_text(&target->scope.owner)))
		target->scope.owner = user;
	if (!scope_contains(&user, scope_text(&target->scope.owner)))
		return fail(err, STATUS_INVALID,
			    "%s cannot belong to the scope %s, which is outside %s", reference,
			    scope, user.path);
	return caller_require_scope(&target->scope.owner, err);
}

void template_target_add_source(struct template_target *target, const struct template_scope *source)
{
	if (!target->scope_given)
		template_scope_narrow(&target->scope, source);
}

static bool is_within(const struct template_scope *scope, const struct template_scope *limit)
{
	struct template_scope common = *scope;

	template_scope_narrow(&common, limit);
	return same(common.owner.path, scope->owner.path) && common.private == scope->private;
}

int template_target_check_scope(const struct template_target *target,
				const struct template_scope *existing, struct error *err)
{
	const struct scope caller = caller_scope();
	const char *const existing_owner = scope_text(&existing->owner);
	const char *const target_owner = scope_text(&target->scope.owner);

	if (!template_scope_is_visible_to(existing, &caller))
		return fail(err, STATUS_DENIED,
			    "%s: another scope has a template of that name; choose another name",
			    target->reference);
	if (!caller_can_see(existing_owner))
		return fail(
			err, STATUS_DENIED,
			"%s: the template is not in the caller's scope, %s; choose another name",
			target->reference, caller.path);
	if (target->private_given && !existing->private)
		return fail(err, STATUS_CONFLICT,
			    "%s: the template exists and is not private; choose another name, or "
			    "run space-template set --private first",
			    target->reference);
	if (same(existing_owner, target_owner))
		return 0;
	if (target->scope_given)
		return fail(err, STATUS_CONFLICT,
			    "%s: the template belongs to scope %s, not %s; choose another name, or "
			    "move the template with space-template set --scope",
			    target->reference, existing_owner, target_owner);
	if (!target->release_is_private && !is_within(existing, &target->scope))
		return fail(
			err, STATUS_CONFLICT,
			"%s: the template belongs to scope %s, and would expose the data of %s to "
			"other scopes; choose another name, or share the data with --scope %s",
			target->reference, existing_owner, target_owner, existing_owner);
	return 0;
}
