#include "runc_wrapper.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "ca_environment.h"
#include "ca_install.h"
#include "ca_merge.h"
#include "etc.h"
#include "guest/protocol.h"
#include "paths.h"
#include "json/build.h"

/* This directory comes first in the PATH of commands, of sudo and of systemd. */
#define WRAPPER_PATH "/usr/local/sbin/runc"
/* A container's /dev is a tmpfs, so the mount point leaves no trace in its root file system. */
#define MOUNT_POINT "/dev/space-gateway"
#define BUNDLE_IN_CONTAINER MOUNT_POINT "/" CA_BUNDLE_FILE
#define FEDORA_BUNDLE_PATH "/etc/pki/tls/certs/ca-bundle.crt"
#define CONFIG_FILE "config.json"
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

/* Returns the container's root directory. CONFIG is the configuration in the directory BUNDLE. */
static int open_root(int bundle, const struct json *config)
{
	return dir_open(bundle, json_string(json_get(config, "root"), "path", ""), NULL);
}

/* An image that has its own bundle keeps those CAs. Any other gets the guest's. */
static void add_environment(struct json *process, int root)
{
	autofree char *debian_bundle = ca_merge(root, CA_BUNDLE_PATH);
	autofree char *own_bundle =
		debian_bundle ? take(debian_bundle) : ca_merge(root, FEDORA_BUNDLE_PATH);
	const struct ca_paths paths = { own_bundle ? own_bundle : BUNDLE_IN_CONTAINER,
					MOUNT_POINT "/" GATEWAY_CA_FILE,
					MOUNT_POINT "/" JAVA_KEYSTORE_FILE };
	autolist struct list environment = { 0 };

	json_list(process, "env", &environment);
	ca_environment_merge(&environment, root, &paths);
	if (!pairs_get(&environment, "APT_CONFIG"))
		list_add(&environment, "APT_CONFIG=" MOUNT_POINT "/" APT_FILE);
	if (!pairs_get(&environment, "SYSTEM_WGETRC"))
		list_add(&environment, "SYSTEM_WGETRC=" MOUNT_POINT "/" WGET_FILE);
	json_put(process, "env", json_of_list(&environment));
}

static bool has_mount(const struct json *config, const char *destination)
{
	json_each(mount, json_get(config, "mounts"))
		if (same(json_string(mount, "destination", ""), destination))
			return true;
	return false;
}

static void add_mount(struct json *config, const char *source, const char *destination)
{
	json_add((struct json *)json_get(config, "mounts"), NULL,
		 OBJECT({ "destination", json_of_string(destination) },
			{ "type", json_of_string("bind") }, { "source", json_of_string(source) },
			{ "options", STRING_ARRAY("rbind", "rprivate", "ro") }));
}

static void save(const char *path, const struct json *contents)
{
	autobuf struct buf text = { 0 };

	json_write(&text, contents);
	etc_write(path, text.data, text.size);
}

/* A file that cannot be parsed is left for runc to report. */
static void edit_container(const char *bundle_path)
{
	autofree char *path = format_string("%s/" CONFIG_FILE, bundle_path);
	autojson struct json *config = json_load(AT_FDCWD, path, NULL);
	autoclose int bundle = dir_open(AT_FDCWD, bundle_path, NULL);
	autoclose int root = open_root(bundle, config);
	struct json *process = (struct json *)json_get(config, "process");

	if (!process || process->type != JSON_OBJECT || !has_mount(config, "/dev") ||
	    has_mount(config, MOUNT_POINT))
		return;
	ca_install_refresh();
	add_mount(config, CA_DIR, MOUNT_POINT);
	if (dir_create(AT_FDCWD, MERGED_CA_DIR, 0755, NULL) == 0)
		add_mount(config, MERGED_CA_DIR, MERGED_CA_DIR);
	add_environment(process, root);
	save(path, config);
}

/* For a further command in a container. The log is the only clue to the container's bundle. */
static void edit_process(const char *path, const char *log)
{
	autofree char *bundle_path = copy_bytes(log, (size_t)(basename(log) - log));
	autoclose int bundle = dir_open(AT_FDCWD, bundle_path, NULL);
	autojson struct json *config = json_load(bundle, CONFIG_FILE, NULL);
	autojson struct json *process = json_load(AT_FDCWD, path, NULL);
	autoclose int root = open_root(bundle, config);

	if (!process || process->type != JSON_OBJECT || !has_mount(config, MOUNT_POINT))
		return;
	add_environment(process, root);
	save(path, process);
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
	const char *log = option_value(argv, "--log");

	/* A person who runs runc by hand owns the files, and does not ask for a log in JSON. */
	if (!same_or_null(option_value(argv, "--log-format"), "json") ||
	    !file_exists(AT_FDCWD, CA_DIR "/" CA_BUNDLE_FILE))
		return;
	if (bundle)
		edit_container(bundle);
	else if (process && *process == '/' && log)
		edit_process(process, log);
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
