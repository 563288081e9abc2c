#include "config.h"

#include "base/percent_encoding.h"
#include "base/text.h"
#include "base/units.h"
#include "http/basic_auth.h"
#include "layout/layout.h"
#include "net/url.h"
#include "store/settings.h"
#include "store/vm_assets.h"
#include "tls/trusted_roots.h"

struct config config;

static void add_resolver(const char *text)
{
	struct endpoint *resolver = &config.resolvers[config.resolver_count];
	uint16_t port = 0;
	autofree char *host = split_host_port(text, &port);

	if (config.resolver_count < MAX_RESOLVERS && host &&
	    address_parse(host, &resolver->address)) {
		resolver->port = port ? port : DNS_PORT;
		config.resolver_count++;
	}
}

static void use_host_resolvers(void)
{
	autolist struct list lines = { 0 };

	file_read_lines("/etc/hosts", &config.hosts, NULL);
	file_read_lines("/etc/resolv.conf", &lines, NULL);
	for (size_t i = 0; i < lines.count; i++) {
		autolist struct list words = { 0 };

		list_split(&words, lines.items[i], " \t#;");
		if (starts_with(lines.items[i], "nameserver") && words.count > 1)
			add_resolver(words.items[1]);
	}
	if (!config.resolver_count)
		add_resolver("127.0.0.1");
}

static int load_ca(int dir, struct error *err)
{
	autobuf struct buf certificate = { 0 };
	autobuf struct buf key = { 0 };

	if (file_read(dir, CA_CERTIFICATE_FILE, MIB, &certificate, err) < 0 ||
	    file_read(dir, CA_KEY_FILE, MIB, &key, err) < 0)
		return -1;
	return ca_load(&config.ca, &certificate, &key, err);
}

static int use_proxy(const char *text, struct error *err)
{
	autourl struct url url;

	if (url_parse(text, &url, err) < 0)
		return -1;
	config.proxy_host = take(url.host);
	config.proxy_port = url.port;
	if (url.user) {
		percent_decode(url.user);
		config.proxy_credentials = basic_auth_encode(url.user);
	}
	return 0;
}

int config_load(int ca_dir, struct error *err)
{
	autosettings struct settings settings = { 0 };

	if (settings_load(&settings, err) < 0 ||
	    open_ranges_parse(settings.open_addresses, &config.open_ranges, err) < 0 ||
	    (settings.upstream_proxy && use_proxy(settings.upstream_proxy, err) < 0) ||
	    trusted_roots_read(settings.upstream_ca, &config.roots, err) < 0)
		return -1;
	config.tenant_socket_memory = settings.tenant_socket_memory;
	if (settings.resolver)
		add_resolver(settings.resolver);
	else
		use_host_resolvers();
	return load_ca(ca_dir, err);
}
