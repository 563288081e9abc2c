#include "client.h"

#include <string.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "host_key.h"

/* A guest may be hostile, so it gets no credential, and cannot change what the client trusts. */
static const char *const fixed_settings[] = {
	("User " DEFAULT_LOGIN),
	"StrictHostKeyChecking yes",
	("HostKeyAlgorithms " HOST_KEY_TYPE),
	"UserKnownHostsFile /dev/null",
	"GlobalKnownHostsFile /dev/null",
	"UpdateHostKeys no",
	"VerifyHostKeyDNS no",
	"CanonicalizeHostname no",
	"PreferredAuthentications none",
	"ForwardAgent no",
	"ForwardX11 no",
};

/*
 * A shell runs the ProxyCommand, with the user and the host between single quotes. Before version
 * 9.6, ssh lets those names contain anything, and they may come from a URL in a git repository.
 */
static const char unsafe_name_guard[] =
	"# Refuse names that would end the quotes in the ProxyCommand below.\n"
	"Match originalhost \"*'*" HOST_SUFFIX ",*\\*" HOST_SUFFIX "\"\n"
	"    ProxyCommand false\n"
	"Match originalhost *" HOST_SUFFIX " user \"*'*,*\\*\"\n"
	"    ProxyCommand false\n";

static int add_settings(struct list *settings, struct error *err)
{
	autofree char *installed = installed_path("bin/space-ssh");
	autofree char *program = path_resolve(installed);
	autobuf struct buf escaped = { 0 };

	if (strpbrk(program, "'\"\\\n"))
		return fail(err, STATUS_FAILED,
			    "%s: ssh cannot run a path with a quote, a backslash or a newline; "
			    "install space elsewhere",
			    program);
	/* ssh expands % in a whole ProxyCommand, but only in the other command's arguments. */
	for (const char *at = program; *at; at++)
		buf_printf(&escaped, *at == '%' ? "%%%c" : "%c", *at);
	list_adopt(settings, format_string("ProxyCommand '%s' --proxy --user '%%r' -- '%%n'",
					   buf_string(&escaped)));
	list_adopt(settings, format_string("KnownHostsCommand '%s' --known-hosts -- %%n", program));
	items_each(setting, fixed_settings, COUNT(fixed_settings))
		list_add(settings, *setting);
	return 0;
}

int client_add_config(struct buf *out, struct error *err)
{
	autolist struct list settings = { 0 };

	if (add_settings(&settings, err) < 0)
		return -1;
	buf_printf(out, "%s\nHost *" HOST_SUFFIX "\n", unsafe_name_guard);
	items_each(setting, settings.items, settings.count)
		buf_printf(out, "    %s\n", *setting);
	return 0;
}

static void add_ssh_options(struct list *argv, const struct list *settings)
{
	items_each(setting, settings->items, settings->count)
		list_add_all(argv, "-o", *setting);
}

int client_build_command(struct list *argv, const struct session_options *options,
			 const char *sandbox, char *const *command, struct error *err)
{
	autofree char *ssh = process_find("ssh");
	autolist struct list settings = { 0 };

	if (!ssh)
		return fail(err, STATUS_FAILED,
			    "ssh is missing; install the package openssh-client");
	if (add_settings(&settings, err) < 0)
		return -1;
	/* The user's configuration is for trusted hosts, and may forward ports to them all. */
	list_add_all(argv, ssh, "-F", "/dev/null");
	if (options->user)
		list_add_all(argv, "-l", options->user);
	if (options->forward_agent)
		list_add(argv, "-A");
	if (options->terminal)
		list_add(argv, "-tt");
	/* ssh uses the first value of each setting. */
	add_ssh_options(argv, &options->ssh_options);
	add_ssh_options(argv, &settings);
	list_add(argv, "--");
	list_adopt(argv, format_string("%s" HOST_SUFFIX, sandbox));
	list_extend(argv, (const char *const *)command);
	return 0;
}
