/* Tests the gateway's parsers of what a guest sends: HTTP/1, TLS ClientHellos and DNS. */
#include "unit.h"

#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

#include "dns/message.h"
#include "dns/reverse_name.h"
#include "http/body.h"
#include "http/sniff_protocol.h"
#include "tls/client_hello.h"

#define POST "POST / HTTP/1.1\r\nHost: a.test\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"

/* Feeds a request one byte at a time. Returns 1 if it is complete, with its body in BODY. */
static int read_request(const char *text, size_t size, struct buf *body)
{
	CLEANUP(http_head_free) struct http_head head = { 0 };
	CLEANUP(headers_free) struct http_headers trailers = { 0 };
	autobuf struct buf in = { 0 };
	struct http_body framing;
	int whole = 0;

	for (size_t i = 0; i < size && whole == 0; i++) {
		buf_add(&in, text + i, 1);
		if (!head.method && (whole = http_read_request(&in, &head, NULL)) > 0)
			whole = http_request_framing(&head, &framing, NULL);
		if (head.method && whole == 0)
			whole = http_body_read(&framing, &in, body, &trailers, NULL);
	}
	return whole;
}

TEST(a_body_is_found_however_it_arrives)
{
	static const char *const requests[] = {
		POST "content-length:  5 \r\n\r\nhello",
		"\r\n" CHUNKED "2;x=y\r\nhe\r\n003\r\nllo\r\n0\r\nTrailer: 1\r\n\r\n",
	};

	for (size_t i = 0; i < COUNT(requests); i++) {
		autobuf struct buf body = { 0 };

		assert_int_equal(read_request(requests[i], strlen(requests[i]), &body), 1);
		assert_string_equal(buf_string(&body), "hello");
	}
}

TEST(what_two_readers_could_differ_on_is_refused)
{
	static const char *const requests[] = {
		POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\nx",
		POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		POST "Content-Length: +1\r\n\r\nx",
		POST "Content-Length : 1\r\n\r\nx",
		POST "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
		POST "A: 1\r\n folded\r\n\r\n",
		POST "A: 1\nB: 2\r\n\r\n",
		POST "A: 1\rB: 2\r\n\r\n",
		"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		"GET  / HTTP/1.1\r\n\r\n",
		"GET / HTTP/1.1 \r\n\r\n",
		CHUNKED "1\nx\r\n0\r\n\r\n",
		CHUNKED "0x1\r\nx\r\n0\r\n\r\n",
		CHUNKED "1\r\nxy\r\n0\r\n\r\n",
		CHUNKED "10000000000000001\r\nx\r\n0\r\n\r\n",
	};

	for (size_t i = 0; i < COUNT(requests); i++) {
		autobuf struct buf body = { 0 };

		assert_string_equal(read_request(requests[i], strlen(requests[i]), &body) < 0
					    ? "refused"
					    : requests[i],
				    "refused");
	}
}

TEST(whatever_a_lenient_server_takes_for_http_is_not_plain_tcp)
{
	static const struct {
		const char *bytes;
		enum sniffed_protocol protocol;
	} cases[] = {
		{ "GET / HT", SNIFFED_UNKNOWN },
		{ "\r\n\r\nget\t/ http/1.1\n", SNIFFED_HTTP1 },
		{ "PRI * HTTP/2.0\r\n", SNIFFED_HTTP2 },
		{ "\x16\x03", SNIFFED_TLS },
		{ "\x15\x03", SNIFFED_TLS },
		{ "SSH-2.0-OpenSSH_9.2 Debian\r\n", SNIFFED_OTHER },
		{ "GET key\r\n", SNIFFED_OTHER },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		autobuf struct buf first = { 0 };

		buf_add_string(&first, cases[i].bytes);
		assert_int_equal(sniff_protocol(&first), cases[i].protocol);
	}
}

static void make_hello(const char *name, const char *protocols, struct buf *hello)
{
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());
	SSL *client = SSL_new(context);

	SSL_set_bio(client, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	SSL_set_tlsext_host_name(client, (char *)name);
	SSL_set_alpn_protos(client, (const unsigned char *)protocols, (unsigned)strlen(protocols));
	SSL_connect(client);
	hello->size = (size_t)BIO_read(SSL_get_wbio(client), buf_reserve(hello, 4096), 4096);
	SSL_free(client);
	SSL_CTX_free(context);
}

TEST(a_hello_is_read_even_from_records_of_one_byte)
{
	autobuf struct buf hello = { 0 };
	autobuf struct buf split = { 0 };
	autoclienthello struct client_hello read = { 0 };

	make_hello("a.test", "", &hello);
	for (size_t i = 5; i < hello.size; i++) {
		assert_int_equal(client_hello_read(&split, &read, NULL), 0);
		buf_add(&split, (const char[]){ 22, 3, 1, 0, 1, hello.data[i] }, 6);
	}
	assert_int_equal(client_hello_read(&split, &read, NULL), 1);
	assert_string_equal(read.name, "a.test");
}

TEST(a_damaged_hello_never_yields_more_than_it_holds)
{
	autobuf struct buf hello = { 0 };
	unsigned seed = 1, refused = 0;

	make_hello("a.test", "", &hello);
	for (int round = 0; round < 20000; round++) {
		autobuf struct buf damaged = { 0 };
		autoclienthello struct client_hello read = { 0 };

		buf_add(&damaged, hello.data, hello.size);
		damaged.data[(size_t)rand_r(&seed) % hello.size] = (char)rand_r(&seed);
		refused += client_hello_read(&damaged, &read, NULL) < 0;
		assert_true(!read.name || strlen(read.name) == strlen("a.test"));
	}
	assert_in_range(refused, 100, 10000);
}

TEST(a_hello_excludes_http_only_if_it_offers_protocols_and_none_is_http)
{
	static const struct {
		const char *protocols;
		bool excludes_http;
	} cases[] = {
		{ "", false },		 { "\12postgresql", true }, { "\4mqtt\3dot", true },
		{ "\4mqtt\2h2", false }, { "\10HTTP/1.0", false },  { "\10spdy/3.1", false },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		autobuf struct buf hello = { 0 };
		autoclienthello struct client_hello read = { 0 };

		make_hello("a.test", cases[i].protocols, &hello);
		assert_int_equal(client_hello_read(&hello, &read, NULL), 1);
		assert_string_equal(buf_string(&read.protocols), cases[i].protocols);
		assert_int_equal(client_hello_excludes_http(&read), cases[i].excludes_http);
	}
}

TEST(a_reverse_name_stands_for_one_whole_address)
{
	static const char *const cases[][2] = {
		{ "1.2.0.192.in-addr.arpa", "192.0.2.1" },
		{ "1.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.8.b.d.0.1.0.0.2.ip6.arpa",
		  "2001:db8::1" },
		{ "2.0.192.in-addr.arpa", "none" },
		{ "x.1.2.0.192.in-addr.arpa", "none" },
		{ "256.2.0.192.in-addr.arpa", "none" },
		{ "8.b.d.0.1.0.0.2.ip6.arpa", "none" },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		struct address address = { 0 };
		const bool parsed = dns_reverse_name_parse(cases[i][0], &address);
		const struct address_text text = address_format(&address);

		assert_string_equal(parsed ? text.text : "none", cases[i][1]);
	}
}

TEST(records_lose_addresses_and_other_owners_and_get_whole_names)
{
	static const char response[] =
		"\0\7\x81\x80\0\1\0\3\0\0\0\1\1a\4test\0\0\xff\0\1"
		"\xc0\x0c\0\x0f\0\1\0\0\1\0\0\6\0\5\1m\xc0\x0e" /* MX 5 m.test */
		"\xc0\x0c\0\1\0\1\0\0\1\0\0\4\xc0\0\2\1"	/* A */
		"\xc0\x0e\0\x10\0\1\0\0\1\0\0\2\1x"		/* TXT of another name */
		"\xc0\x26\0\1\0\1\0\0\1\0\0\4\xc0\0\2\2";	/* an additional A */
	static const char expected[] = "\xc0\x0c\0\x0f\0\1\0\0\0\x3c\0\x0a\0\5\1m\4test\0";
	const struct dns_query query = { .id = 7, .type = ns_t_any, .name = "a.test" };
	autorecords struct dns_records records = { 0 };
	autobuf struct buf message = { 0 };

	buf_add(&message, response, sizeof response - 1);
	assert_true(dns_read_records(&message, &query, 60, &records));
	assert_int_equal(records.answers, 1);
	assert_int_equal(records.bytes.size, sizeof expected - 1);
	assert_memory_equal(records.bytes.data, expected, sizeof expected - 1);
}

TEST(an_answer_counts_only_for_its_own_question)
{
	struct dns_query query = { .id = 7, .type = ns_t_a, .name = "a.test" };
	struct dns_answer sent = { .ttl = 9, .count = 1 }, read = { .ttl = 60 };
	autobuf struct buf message = { 0 };
	struct dns_query other;

	assert_true(address_parse("192.0.2.1", &sent.addresses[0]));
	dns_write_answer(&message, &query, &sent);
	assert_false(dns_read_query(&message, &other));
	assert_false(
		dns_read_answer(&message, &(struct dns_query){ 8, ns_t_a, "a.test", 0 }, &read));
	assert_false(
		dns_read_answer(&message, &(struct dns_query){ 7, ns_t_a, "b.test", 0 }, &read));
	assert_true(dns_read_answer(&message, &query, &read));
	assert_int_equal(read.count, 1);
	assert_int_equal(read.ttl, 9);
	assert_string_equal(address_format(&read.addresses[0]).text, "192.0.2.1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_body_is_found_however_it_arrives),
		cmocka_unit_test(what_two_readers_could_differ_on_is_refused),
		cmocka_unit_test(whatever_a_lenient_server_takes_for_http_is_not_plain_tcp),
		cmocka_unit_test(a_hello_is_read_even_from_records_of_one_byte),
		cmocka_unit_test(a_damaged_hello_never_yields_more_than_it_holds),
		cmocka_unit_test(
			a_hello_excludes_http_only_if_it_offers_protocols_and_none_is_http),
		cmocka_unit_test(a_reverse_name_stands_for_one_whole_address),
		cmocka_unit_test(records_lose_addresses_and_other_owners_and_get_whole_names),
		cmocka_unit_test(an_answer_counts_only_for_its_own_question),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
