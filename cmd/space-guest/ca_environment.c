#include "ca_environment.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "ca_merge.h"
#include "etc.h"
#include "paths.h"

#define JAVA_VARIABLE "JAVA_TOOL_OPTIONS"
#define JAVA_PROPERTY "-Djavax.net.ssl.trustStore="
#define SUDOERS_PATH "/etc/sudoers.d/space-gateway"
#define COMMENT "# Written at boot, so that programs trust the CA of the sandbox's gateway.\n"

const struct ca_paths guest_ca_paths = { CA_BUNDLE_PATH, GATEWAY_CA_PATH,
					 CA_DIR "/" JAVA_KEYSTORE_FILE };

/* Each of these names a PEM file. */
static const struct file_variable {
	const char *name;
	bool keeps_builtin_roots;
} file_variables[] = {
	{ "SSL_CERT_FILE", false },
	{ "REQUESTS_CA_BUNDLE", false },
	{ "CURL_CA_BUNDLE", false },
	{ "PIP_CERT", false },
	{ "GIT_SSL_CAINFO", false },
	{ "AWS_CA_BUNDLE", false },
	{ "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", false },
	{ "DENO_CERT", false },
	{ "HTTPLIB2_CA_CERTS", false },
	{ "NIX_SSL_CERT_FILE", false },
	{ "NODE_EXTRA_CA_CERTS", true },
};

static void set_variable(struct list *environment, const char *name, const char *value)
{
	autofree char *pair = format_string("%s=%s", name, value);

	pairs_set(environment, pair);
}

static void set_if_missing(struct list *environment, const char *name, const char *value)
{
	if (!pairs_get(environment, name))
		set_variable(environment, name, value);
}

static void add_missing(struct list *environment, const struct ca_paths *paths)
{
	autofree char *java_option = format_string(JAVA_PROPERTY "%s", paths->java_keystore);

	items_each(variable, file_variables, COUNT(file_variables))
		set_if_missing(environment, variable->name,
			       variable->keeps_builtin_roots ? paths->gateway_ca : paths->bundle);
	/* This still works after a script has set its own NODE_EXTRA_CA_CERTS. */
	set_if_missing(environment, "NODE_USE_SYSTEM_CA", "1");
	set_if_missing(environment, JAVA_VARIABLE, java_option);
}

void ca_environment_merge(struct list *environment, int root, const struct ca_paths *paths)
{
	const char *java_options = pairs_get(environment, JAVA_VARIABLE);

	if (java_options && !strstr(java_options, JAVA_PROPERTY)) {
		autofree char *both =
			format_string(JAVA_PROPERTY "%s %s", paths->java_keystore, java_options);

		set_variable(environment, JAVA_VARIABLE, both);
	}
	items_each(variable, file_variables, COUNT(file_variables)) {
		const char *own_path = pairs_get(environment, variable->name);
		autofree char *merged_path = own_path ? ca_merge(root, own_path) : NULL;

		if (merged_path)
			set_variable(environment, variable->name, merged_path);
	}
	add_missing(environment, paths);
}

/*
 * PAM reads this file for cron, SSH, su and login. A variable that the image sets there stays.
 * Java's variable is left out, because under su it would replace options such as the size of the
 * heap.
 */
static void add_to_pam_environment(const struct list *variables)
{
	static const char path[] = "/etc/environment";
	autobuf struct buf old = { 0 };
	autobuf struct buf missing = { 0 };

	file_read(AT_FDCWD, path, MIB, &old, NULL);
	items_each(pair, variables->items, variables->count)
		if (!starts_with(*pair, JAVA_VARIABLE) &&
		    !memmem(buf_string(&old), old.size, *pair, strcspn(*pair, "=") + 1))
			buf_printf(&missing, "%s\n", *pair);
	if (!etc_append(path, buf_string(&missing)) && !file_exists(AT_FDCWD, path))
		etc_write_text(path, buf_string(&missing));
}

void ca_environment_install(void)
{
	autolist struct list variables = { 0 };
	autobuf struct buf sudoers = { 0 };
	autobuf struct buf profile = { 0 };
	autobuf struct buf systemd = { 0 };

	add_missing(&variables, &guest_ca_paths);
	buf_add_string(&sudoers, COMMENT);
	buf_add_string(&profile, COMMENT);
	buf_add_string(&systemd, COMMENT "[Manager]\n");
	items_each(pair, variables.items, variables.count) {
		const int name_length = (int)strcspn(*pair, "=");

		/* Only this exact value is kept, so a user gains no control over root's programs.
		 */
		buf_printf(&sudoers, "Defaults env_keep += \"%s\"\n", *pair);
		buf_printf(&profile, "export %1$.*2$s=\"${%1$.*2$s-%3$s}\"\n", *pair, name_length,
			   *pair + name_length + 1);
		buf_printf(&systemd, "DefaultEnvironment=%s\n", *pair);
	}
	add_to_pam_environment(&variables);
	etc_write_text(SUDOERS_PATH, buf_string(&sudoers));
	chmod(SUDOERS_PATH, 0440);
	etc_write_text("/etc/profile.d/space-gateway.sh", buf_string(&profile));
	etc_write_text("/etc/systemd/system.conf.d/space-gateway.conf", buf_string(&systemd));
}
