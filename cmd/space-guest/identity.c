#include "identity.h"

#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/random.h>

#include "base/file.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "ca_install.h"
#include "etc.h"
#include "net/link.h"
#include "spawn.h"
#include "timekeeping.h"

#define OWN_ADDRESS "127.0.1.1"
#define BOOT_WRITE_TIMEOUT SECONDS(100)
#define WRITE_TIMEOUT SECONDS(5)

static int reseed(const struct frame *handshake, struct error *err)
{
	/* Opened during the first handshake, before any workload can have modified /dev. */
	static int device = -1;
	struct {
		int bits, size;
		char bytes[64];
	} seed = { .bits = 8 * sizeof seed.bytes, .size = sizeof seed.bytes };
	struct frame entropy;

	if (!field_find(handshake, FIELD_ENTROPY, &entropy) || entropy.size < sizeof seed.bytes)
		return fail(err, STATUS_FAILED, "the host sent too little entropy");
	memcpy(seed.bytes, entropy.data, sizeof seed.bytes);
	if (device < 0)
		device = file_open(AT_FDCWD, "/dev/urandom", O_WRONLY, NULL);
	if (ioctl(device, RNDADDENTROPY, &seed) < 0 || ioctl(device, RNDRESEEDCRNG) < 0)
		return fail_errno(err, "cannot reseed the guest's random number generator");
	return 0;
}

int identity_apply(const struct frame *handshake, bool new, struct error *err)
{
	autofree char *hostname = new ? field_string(handshake, FIELD_HOSTNAME) : NULL;

	if (timekeeping_set(handshake, err) < 0)
		return -1;
	if (hostname && sethostname(hostname, strlen(hostname)) < 0)
		return fail_errno(err, "cannot set the guest's hostname");
	return reseed(handshake, err);
}

static void write_hosts(const char *hostname)
{
	autobuf struct buf old = { 0 };
	autobuf struct buf hosts = { 0 };
	autolist struct list lines = { 0 };
	struct error err;

	if (file_read(AT_FDCWD, "/etc/hosts", MIB, &old, &err) < 0 && !err.cause)
		return;
	if (!strstr(buf_string(&old), "localhost"))
		buf_add_string(&hosts,
			       "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n");
	list_split(&lines, buf_string(&old), "\n");
	for (size_t i = 0; i < lines.count; i++)
		if (!starts_with(lines.items[i], OWN_ADDRESS "\t"))
			buf_printf(&hosts, "%s\n", lines.items[i]);
	buf_printf(&hosts, OWN_ADDRESS "\t%s\n", hostname);
	etc_write_text("/etc/hosts", buf_string(&hosts));
}

static void write_machine_id(const char *id)
{
	autobuf struct buf machine_id = { 0 };

	for (const char *digit = id + strcspn(id, "_"); *digit; digit++)
		if (strchr(HEX_DIGITS, *digit))
			buf_add(&machine_id, digit, 1);
	buf_add_string(&machine_id, "\n");
	etc_write_text("/etc/machine-id", buf_string(&machine_id));
}

static void write_hostname(const char *hostname)
{
	autofree char *line = format_string("%s\n", hostname);

	etc_write_text("/etc/hostname", line);
	write_hosts(hostname);
}

static void write_boot_files(const char *ca_certificate)
{
	autofree char *resolver = format_string("nameserver %s\n", egress_link.host_address);

	/* In many images this file is a symbolic link to a file that some daemon would create. */
	unlink("/etc/resolv.conf");
	etc_write_text("/etc/resolv.conf", resolver);
	ca_install(ca_certificate);
	spawn_install_login_script();
}

void identity_write_files(const struct frame *handshake)
{
	autofree char *id = field_string(handshake, FIELD_ID);
	autofree char *hostname = field_string(handshake, FIELD_HOSTNAME);
	autofree char *ca_certificate = field_string(handshake, FIELD_CA_CERTIFICATE);
	autoclose int writer = -1;

	if (!id || !hostname)
		return;
	/*
	 * Write from a child process: the workload controls the disk, which may be frozen or have
	 * FIFOs in place of these files.
	 */
	if (process_clone(0, -1, &writer) == 0) {
		close_range(3, ~0U, 0);
		write_hostname(hostname);
		/* A running systemd would no longer find its journal under a new machine ID. */
		if (getppid() == 1)
			write_machine_id(id);
		if (ca_certificate)
			write_boot_files(ca_certificate);
		_exit(0);
	}
	if (writer >= 0)
		wait_fd(writer, POLLIN, -1,
			deadline_in(ca_certificate ? BOOT_WRITE_TIMEOUT : WRITE_TIMEOUT));
}
