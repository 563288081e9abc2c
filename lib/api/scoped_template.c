#include "api/scoped_template.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

char *scoped_template_suffix(const char *scope)
{
	return format_string(".snapshot-%016" PRIx64, text_hash(scope));
}

char *scoped_template_reference(const char *scope, const char *name)
{
	autofree char *suffix = scoped_template_suffix(scope);
	autofree char *base_name = copy_bytes(name, strcspn(name, ":"));
	const char *tag = strchr(name, ':');

	return format_string("%s%s:%s", base_name, ends_with(base_name, suffix) ? "" : suffix,
			     tag ? tag + 1 : DEFAULT_E2B_TAG);
}
