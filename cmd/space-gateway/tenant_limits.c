#include "tenant_limits.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/id.h"
#include "base/text.h"
#include "base/units.h"
#include "egress_log.h"

#define MAX_GATEWAYS 4096
/*
 * Ephemeral ports run out separately for each destination address and port. Destinations are hashed
 * into this many buckets, and those in one bucket count as one.
 */
#define TCP_DESTINATIONS 64
/* UDP ports run out for all destinations together, and have one more bucket. */
#define UDP_DESTINATION TCP_DESTINATIONS
#define DESTINATIONS (TCP_DESTINATIONS + 1)
/* A closed connection holds its port for 60 seconds, which 7 periods of 10 seconds always cover. */
#define PERIOD_MS SECONDS(10)
#define PERIODS 7
/* A gateway with no heartbeat for this long is presumed dead, and its counts are ignored. */
#define HEARTBEAT_TIMEOUT_MS SECONDS(15)
#define QUIET_CHECK_MS SECONDS(5)
#define BUSY_CHECK_MS 500
#define BUSY_SOCKETS 16

/* A copy of one gateway's own counts, so that nothing has to be undone if the gateway is killed. */
struct row {
	_Atomic uint64_t heartbeat_ms; /* on the monotonic clock, or 0 */
	_Atomic uint64_t owner;	       /* a random number that identifies the gateway */
	_Atomic uint64_t socket_bytes;
	_Atomic uint32_t threads;
	_Atomic uint32_t ports[DESTINATIONS];
};

/*
 * The shared memory. A zeroed table is valid and empty. Other gateways can write to it, so no value
 * in it is trusted as an index.
 */
struct table {
	_Atomic uint64_t rates_reserved_until_us[TENANT_RATE_COUNT];
	/*
	 * Recently closed connections: the period's number in the high 32 bits, a count in the low.
	 */
	_Atomic uint64_t closed[DESTINATIONS][PERIODS];
	_Atomic uint32_t rows_used;
	struct row rows[MAX_GATEWAYS];
};

struct tracked {
	bool open, has_port;
	uint8_t destination;
};

static struct table *table;
static uint64_t max_threads, max_ports, max_udp_ports;

/* This gateway's own usage. Lock order: sockets.lock, and then own.lock. */
static struct {
	pthread_mutex_t lock;
	uint64_t owner, socket_bytes;
	uint32_t threads, ports[DESTINATIONS];
	struct row *row; /* null while the table is full */
} own = { .lock = PTHREAD_MUTEX_INITIALIZER };

static struct {
	pthread_mutex_t lock;
	struct tracked *by_fd;
	size_t length, count;
} sockets = { .lock = PTHREAD_MUTEX_INITIALIZER };

static uint64_t now_ms(void)
{
	/* The offset keeps a heartbeat of 0 from ever looking recent. */
	return monotonic_us() / 1000 + HEARTBEAT_TIMEOUT_MS;
}

static bool is_alive(uint64_t heartbeat_ms, uint64_t now)
{
	return heartbeat_ms + HEARTBEAT_TIMEOUT_MS > now;
}

static struct row *claim_row(void)
{
	for (uint32_t i = 0; i < MAX_GATEWAYS; i++) {
		uint64_t heartbeat_ms = table->rows[i].heartbeat_ms;
		uint32_t used = table->rows_used;

		if (is_alive(heartbeat_ms, now_ms()) ||
		    !atomic_compare_exchange_strong(&table->rows[i].heartbeat_ms, &heartbeat_ms,
						    now_ms()))
			continue;
		while (used <= i && !atomic_compare_exchange_weak(&table->rows_used, &used, i + 1))
			continue;
		table->rows[i].owner = own.owner;
		return &table->rows[i];
	}
	return NULL;
}

/*
 * Copies this gateway's counts to the table. Call with own.lock held. A gateway that was stalled
 * for a long time may have lost its row to another gateway.
 */
static void publish(void)
{
	if (!own.row || own.row->owner != own.owner)
		own.row = claim_row();
	if (!own.row)
		return;
	own.row->heartbeat_ms = now_ms();
	own.row->socket_bytes = own.socket_bytes;
	own.row->threads = own.threads;
	for (size_t i = 0; i < DESTINATIONS; i++)
		if (own.row->ports[i] != own.ports[i])
			own.row->ports[i] = own.ports[i];
}

static void change_count(uint32_t *count, int change)
{
	pthread_mutex_lock(&own.lock);
	*count += (uint32_t)change;
	publish();
	pthread_mutex_unlock(&own.lock);
}

static void set_socket_bytes(uint64_t bytes)
{
	pthread_mutex_lock(&own.lock);
	own.socket_bytes = bytes;
	publish();
	pthread_mutex_unlock(&own.lock);
}

static int read_port_limit(struct error *err)
{
	const char *const range = "/proc/sys/net/ipv4/ip_local_port_range";
	const uint64_t first = file_read_number(AT_FDCWD, range, "");
	const uint64_t last = file_read_number(AT_FDCWD, range, "\t");

	if (!first || last < first)
		return fail(err, STATUS_FAILED, "cannot read %s", range);
	max_ports = (last - first + 1) * 3 / 4;
	max_udp_ports = (last - first + 1) / 4;
	return 0;
}

int tenant_limits_init(int file, uint64_t host_threads, struct error *err)
{
	max_threads = host_threads / 4;
	/* Writing to a hole in a mapped file raises SIGBUS when the file system is full. */
	errno = file < 0 ? 0 : posix_fallocate(file, 0, sizeof *table);
	if (errno)
		return fail_errno(err, "cannot allocate the tenant's usage table under /run");
	table = mmap(NULL, sizeof *table, PROT_READ | PROT_WRITE,
		     MAP_SHARED | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
	if (table == MAP_FAILED)
		return fail_errno(err, "cannot map the tenant's usage table");
	random_bytes(&own.owner, sizeof own.owner);
	set_socket_bytes(0);
	if (!own.row)
		return fail(err, STATUS_NO_CAPACITY,
			    "the tenant has reached its limit of %d gateways", MAX_GATEWAYS);
	return read_port_limit(err);
}

struct totals {
	uint64_t gateways, threads, socket_bytes;
	uint64_t ports; /* for the given destination only */
};

static struct totals tenant_totals(size_t destination)
{
	const uint64_t now = now_ms();
	const uint32_t used = table->rows_used;

	pthread_mutex_lock(&own.lock);

	struct totals totals = { 1, own.threads, own.socket_bytes, own.ports[destination] };

	pthread_mutex_unlock(&own.lock);
	for (size_t i = 0; i < used && i < MAX_GATEWAYS; i++) {
		const struct row *row = &table->rows[i];

		if (row->owner == own.owner || !is_alive(row->heartbeat_ms, now))
			continue;
		totals.gateways++;
		totals.threads += row->threads;
		totals.socket_bytes += row->socket_bytes;
		totals.ports += row->ports[destination];
	}
	for (size_t i = 0; i < PERIODS; i++) {
		const uint64_t closed = table->closed[destination][i];

		if ((closed >> 32) + PERIODS > now / PERIOD_MS)
			totals.ports += (uint32_t)closed;
	}
	return totals;
}

/*
 * This and tenant_take_port() increment first and then sum, so that two gateways cannot both take
 * the last unit.
 */
int tenant_take_thread(struct error *err)
{
	change_count(&own.threads, 1);
	if (tenant_totals(0).threads <= max_threads)
		return 0;
	change_count(&own.threads, -1);
	return fail(err, STATUS_NO_CAPACITY,
		    "the tenant has reached its limit of %" PRIu64
		    " concurrent connections and DNS queries",
		    max_threads);
}

void tenant_release_thread(void)
{
	change_count(&own.threads, -1);
}

static void track(int fd, struct tracked tracked)
{
	pthread_mutex_lock(&sockets.lock);
	if ((size_t)fd >= sockets.length) {
		const size_t length = 2 * (size_t)fd + 1;

		sockets.by_fd = reallocate(sockets.by_fd, length, sizeof tracked);
		memset(sockets.by_fd + sockets.length, 0,
		       (length - sockets.length) * sizeof tracked);
		sockets.length = length;
	}
	sockets.by_fd[fd] = tracked;
	sockets.count++;
	pthread_mutex_unlock(&sockets.lock);
}

void tenant_track_socket(int fd)
{
	track(fd, (struct tracked){ .open = true });
}

static bool take_port(int fd, uint8_t destination, uint64_t limit)
{
	change_count(&own.ports[destination], 1);
	if (tenant_totals(destination).ports > limit) {
		change_count(&own.ports[destination], -1);
		return false;
	}
	track(fd, (struct tracked){ .open = true, .has_port = true, .destination = destination });
	return true;
}

int tenant_take_port(int fd, const struct endpoint *to, struct error *err)
{
	autofree char *name = format_string("%s:%u", address_format(&to->address).text, to->port);

	if (take_port(fd, text_hash(name) % TCP_DESTINATIONS, max_ports))
		return 0;
	return fail(err, STATUS_NO_CAPACITY,
		    "the tenant has reached its limit of %" PRIu64
		    " open and recently closed connections to %s",
		    max_ports, name);
}

int tenant_take_udp_port(int fd, struct error *err)
{
	if (take_port(fd, UDP_DESTINATION, max_udp_ports))
		return 0;
	return fail(err, STATUS_NO_CAPACITY,
		    "the tenant has reached its limit of %" PRIu64 " UDP flows", max_udp_ports);
}

/* Whether the port may be left in TIME-WAIT after the close. */
static bool may_enter_time_wait(int fd, bool reset)
{
	struct tcp_info info = { 0 };

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof info });
	/* A closed socket with a round-trip time was once connected, so it may be in TIME-WAIT. */
	if (info.tcpi_state == TCP_CLOSE)
		return info.tcpi_rtt != 0;
	return !reset && info.tcpi_state != TCP_CLOSE_WAIT && info.tcpi_state != TCP_LAST_ACK;
}

static void count_closed(size_t destination)
{
	const uint64_t period = now_ms() / PERIOD_MS;
	_Atomic uint64_t *counter = &table->closed[destination][period % PERIODS];
	uint64_t old = *counter;

	while (!atomic_compare_exchange_weak(counter, &old,
					     (old >> 32 == period ? old : period << 32) + 1))
		continue;
}

void tenant_forget_socket(int fd, bool reset)
{
	struct tracked tracked = { 0 };

	pthread_mutex_lock(&sockets.lock);
	if (fd >= 0 && (size_t)fd < sockets.length && sockets.by_fd[fd].open) {
		tracked = sockets.by_fd[fd];
		sockets.by_fd[fd].open = false;
		sockets.count--;
	}
	pthread_mutex_unlock(&sockets.lock);
	if (!tracked.has_port)
		return;
	if (tracked.destination != UDP_DESTINATION && may_enter_time_wait(fd, reset))
		count_closed(tracked.destination);
	change_count(&own.ports[tracked.destination], -1);
}

_Atomic uint64_t *tenant_ratelimit_state(enum tenant_rate rate)
{
	return &table->rates_reserved_until_us[rate];
}

struct buffered {
	int fd;
	uint64_t bytes;
};

static int largest_first(const void *one, const void *other)
{
	const struct buffered *a = one, *b = other;

	return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static uint64_t bytes_in(int fd)
{
	uint32_t memory[SK_MEMINFO_VARS] = { 0 };

	getsockopt(fd, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){ sizeof memory });
	return (uint64_t)memory[SK_MEMINFO_RMEM_ALLOC] + memory[SK_MEMINFO_WMEM_QUEUED];
}

/*
 * Resets the connections with the largest buffers, and returns how many. A gateway that holds less
 * than an equal share of the limit resets none. Call with sockets.lock held, which keeps the
 * sockets open.
 */
static size_t limit_socket_memory(void)
{
	const uint64_t limit = config.tenant_socket_memory;
	autofree struct buffered *all = allocate((sockets.count + 1) * sizeof *all);
	uint64_t bytes = 0;
	size_t count = 0, reset = 0;

	for (size_t fd = 0; fd < sockets.length; fd++) {
		/* A UDP socket's buffers are small and are read at once, and it cannot be reset. */
		if (!sockets.by_fd[fd].open || sockets.by_fd[fd].destination == UDP_DESTINATION)
			continue;
		all[count] = (struct buffered){ (int)fd, bytes_in((int)fd) };
		bytes += all[count++].bytes;
	}
	set_socket_bytes(bytes);

	const struct totals totals = tenant_totals(0);
	const uint64_t others = totals.socket_bytes - bytes;

	if (totals.socket_bytes <= limit)
		return 0;
	qsort(all, count, sizeof *all, largest_first);
	while (reset < count && others + bytes > limit && bytes * totals.gateways > limit) {
		/*
		 * Disconnecting frees the buffers at once, and the socket's thread sees an error.
		 */
		if (connect(all[reset].fd, &(struct sockaddr){ .sa_family = AF_UNSPEC },
			    sizeof(struct sockaddr)) < 0)
			break;
		bytes -= all[reset++].bytes;
	}
	set_socket_bytes(bytes);
	return reset;
}

deadline_t tenant_check_socket_memory(void)
{
	static uint64_t checked_ms;

	pthread_mutex_lock(&sockets.lock);

	const uint64_t interval = sockets.count > BUSY_SOCKETS ? BUSY_CHECK_MS : QUIET_CHECK_MS;
	const uint64_t now = now_ms();
	size_t reset = 0;

	if (now >= checked_ms + interval) {
		checked_ms = now;
		reset = limit_socket_memory();
	}
	pthread_mutex_unlock(&sockets.lock);
	if (reset) {
		autofree char *cause = format_string(
			"%zu connections were reset because the tenant's socket buffers exceed "
			"tenant_socket_memory (%s)",
			reset, format_size(config.tenant_socket_memory).text);

		egress_log_failure(&(struct policy_query){ .protocol = PROTOCOL_TCP }, cause);
	}
	return deadline_in(checked_ms + interval - now);
}
