#include "devcontainer.h"

#include <string.h>

#include "base/encoding.h"
#include "base/text.h"
#include "cli/cli.h"

#define SPACES " \t\n"
#define MAX_IMAGE_REFERENCE 500

static char *end_of_string(char *quote)
{
	char *at = quote + 1;

	while (*at && *at != '"')
		at += 1 + (*at == '\\' && at[1]);
	return at + (*at != '\0');
}

/* Turns JSON with comments and trailing commas into JSON, by overwriting those with spaces. */
static void blank_out_extensions(char *text)
{
	char *comma = NULL;

	for (char *at = text; *at;) {
		char *block_end = starts_with(at, "/*") ? strstr(at + 2, "*/") : NULL;

		if (block_end || starts_with(at, "//")) {
			for (const char *end = block_end ? block_end + 2 : strchrnul(at, '\n');
			     at < end; at++)
				*at = *at == '\n' ? '\n' : ' ';
			continue;
		}
		if (comma && strchr("]}", *at))
			*comma = ' ';
		if (!strchr(SPACES, *at))
			comma = *at == ',' ? at : NULL;
		at = *at == '"' ? end_of_string(at) : at + 1;
	}
}

static int read_image(const char *path, char **image, struct error *err)
{
	static const char *const not_applied[] = {
		"build",    "dockerFile",      "dockerComposeFile",
		"features", "onCreateCommand", "postCreateCommand"
	};
	autobuf struct buf contents = { 0 };
	autobuf struct buf text = { 0 };
	autobuf struct buf ignored = { 0 };

	if (file_read(AT_FDCWD, path, MAX_TEXT_FILE, &contents, err) < 0)
		return -1;
	if (text_decode(&contents, &text, err) < 0)
		return fail_context(err, "%s", path);
	blank_out_extensions(buf_string(&text));

	autojson struct json *settings = json_parse(text.data, text.size, err);
	const char *reference = json_string(settings, "image", NULL);

	if (!settings)
		return fail_context(err, "%s", path);
	if (reference && !consists_of(reference, ALPHANUMERICS "._-/:@", MAX_IMAGE_REFERENCE))
		return fail(err, STATUS_INVALID, "%s: image: '%.100s' is not an image reference",
			    path, reference);
	items_each(key, &not_applied[0], COUNT(not_applied))
		if (json_get(settings, *key))
			buf_printf(&ignored, "%s%s", ignored.size ? ", " : "", *key);
	if (ignored.size)
		cli_warn(
			"%s: not applied: %s; to have those tools, build a template and give --template",
			path, buf_string(&ignored));
	*image = copy_optional(reference);
	return 0;
}

int devcontainer_find_image(const char *top, char **image, struct error *err)
{
	static const char *const names[] = { ".devcontainer/devcontainer.json",
					     ".devcontainer.json" };

	items_each(name, &names[0], COUNT(names)) {
		autofree char *path = format_string("%s/%s", top, *name);

		if (file_exists(AT_FDCWD, path) && read_image(path, image, err) < 0)
			return fail(err, err->status, "%s; correct the file, or give --template",
				    err->text);
		if (file_exists(AT_FDCWD, path))
			break;
	}
	return 0;
}
