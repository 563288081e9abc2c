#include "runc_wrapper.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "ca_environment.h"
#include "etc.h"
#include "guest/protocol.h"
#include "paths.h"
#include "json/build.h"

/* This directory comes first in the PATH of commands, of sudo and of systemd. */
#define WRAPPER_PATH "/usr/local/sbin/runc"
/* A container's /dev is a tmpfs, so the mount point leaves no trace in its root file system. */
#define MOUNT_POINT "/dev/space-gateway"
#define BUNDLE_IN_CONTAINER MOUNT_POINT "/" CA_BUNDLE_FILE
#define APT_FILE "apt.conf"
#define WGET_FILE "wgetrc"

void runc_wrapper_install(void)
{
	struct stat existing;

	/* These programs use GnuTLS, which has no environment variable for its CAs. */
	etc_write_text(CA_DIR "/" APT_FILE,
		       "Acquire::https::CAInfo \"" BUNDLE_IN_CONTAINER "\";\n");
	etc_write_text(CA_DIR "/" WGET_FILE, "ca_certificate = " BUNDLE_IN_CONTAINER "\n");
	if (lstat(WRAPPER_PATH, &existing) == 0)
		return;
	etc_write_text(
		WRAPPER_PATH,
		"#!" RUNC_WRAPPER_PATH "\n"
		"# Runs the next runc in PATH, and makes its containers trust the CA of the\n"
		"# sandbox's gateway. Any other file may take the place of this one.\n");
	chmod(WRAPPER_PATH, 0755);
}

static void add_environment(struct json *process)
{
	static const struct ca_paths paths = { BUNDLE_IN_CONTAINER, MOUNT_POINT "/" GATEWAY_CA_FILE,
					       MOUNT_POINT "/" JAVA_KEYSTORE_FILE };
	autolist struct list environment = { 0 };

	json_list(process, "env", &environment);
	ca_environment_add_missing(&environment, &paths);
	if (!pairs_get(&environment, "APT_CONFIG"))
		list_add(&environment, "APT_CONFIG=" MOUNT_POINT "/" APT_FILE);
	if (!pairs_get(&environment, "SYSTEM_WGETRC"))
		list_add(&environment, "SYSTEM_WGETRC=" MOUNT_POINT "/" WGET_FILE);
	json_put(process, "env", json_of_list(&environment));
}

static bool has_mount(const struct json *mounts, const char *destination)
{
	json_each(mount, mounts)
		if (same(json_string(mount, "destination", ""), destination))
			return true;
	return false;
}

static void edit_container(struct json *config)
{
	struct json *mounts = (struct json *)json_get(config, "mounts");
	struct json *process = (struct json *)json_get(config, "process");

	if (!process || process->type != JSON_OBJECT || !has_mount(mounts, "/dev") ||
	    has_mount(mounts, MOUNT_POINT))
		return;
	json_add(mounts, NULL,
		 OBJECT({ "destination", json_of_string(MOUNT_POINT) },
			{ "type", json_of_string("bind") }, { "source", json_of_string(CA_DIR) },
			{ "options", STRING_ARRAY("rbind", "rprivate", "ro") }));
	add_environment(process);
}

/* A file that cannot be parsed is left for runc to report. */
static void edit_file(const char *path, void (*edit)(struct json *))
{
	autojson struct json *contents = json_load(AT_FDCWD, path, NULL);
	autobuf struct buf text = { 0 };

	if (!contents || contents->type != JSON_OBJECT)
		return;
	edit(contents);
	json_write(&text, contents);
	etc_write(path, text.data, text.size);
}

static const char *option_value(char *const *argv, const char *option)
{
	for (; *argv; argv++)
		if (same(*argv, option))
			return argv[1];
	return NULL;
}

static void edit_configuration(char *const *argv)
{
	const char *bundle = option_value(argv, "--bundle");
	const char *process = option_value(argv, "--process");

	/* A person who runs runc by hand owns the files, and does not ask for a log in JSON. */
	if (!same_or_null(option_value(argv, "--log-format"), "json") ||
	    !file_exists(AT_FDCWD, CA_DIR "/" CA_BUNDLE_FILE))
		return;
	if (bundle) {
		autofree char *config = format_string("%s/config.json", bundle);

		edit_file(config, edit_container);
	} else if (process && *process == '/') {
		edit_file(process, add_environment);
	}
}

int runc_wrapper_main(char **argv)
{
	autoclose int wrapper = file_open(AT_FDCWD, *argv, O_PATH, NULL);
	autolist struct list directories = { 0 };
	const char *search_path = getenv("PATH");

	edit_configuration(argv);
	list_split(&directories, search_path ? search_path : DEFAULT_PATH, ":");
	items_each(directory, directories.items, directories.count) {
		autofree char *runc = format_string("%s/runc", *directory);

		*argv = runc;
		if (!file_matches_fd(AT_FDCWD, runc, wrapper))
			execv(runc, argv);
	}
	fputs("runc: not installed; " WRAPPER_PATH " is only the sandbox's wrapper for it\n",
	      stderr);
	return STATUS_NO_COMMAND;
}
