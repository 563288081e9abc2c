/* Masking, wherever a stream is cut. */
#include "unit.h"

#include <string.h>

#include "http/coding.h"
#include "http/websocket.h"

#define VALUE "sk-0123456789"
#define STARS "*************"
#define automask CLEANUP(mask_free)

static void feed(struct mask *mask, const char *bytes, size_t size, enum release release,
		 struct buf *out)
{
	autobuf struct buf in = { 0 };

	buf_add(&in, bytes, size);
	mask_take(mask, &in, size);
	mask_release(mask, release, out);
}

TEST(a_value_is_masked_wherever_the_stream_is_cut_or_pauses)
{
	static const char text[] = "sk-sk-0" VALUE VALUE "\nsk-01";

	for (enum release release = RELEASE_SAFE; release <= RELEASE_LIKELY; release++) {
		for (size_t cut = 0; cut < sizeof text; cut++) {
			automask struct mask mask = { 0 };
			autobuf struct buf out = { 0 };

			mask_add(&mask, "sk-01234");
			mask_add(&mask, VALUE);
			feed(&mask, text, cut, release, &out);
			feed(&mask, text + cut, strlen(text) - cut, RELEASE_ALL, &out);
			assert_string_equal(buf_string(&out), "sk-sk-0" STARS STARS "\nsk-01");
		}
	}
}

TEST(what_is_held_back_tells_nothing_of_the_value)
{
	static const char *const guesses[] = { "a long enough start sk-012",
					       "a long enough start sk-999" };

	for (size_t i = 0; i < COUNT(guesses); i++) {
		automask struct mask mask = { 0 };
		autobuf struct buf out = { 0 };

		mask_add(&mask, VALUE);
		feed(&mask, guesses[i], strlen(guesses[i]), RELEASE_SAFE, &out);
		assert_string_equal(buf_string(&out), "a long enough ");
		feed(&mask, "\n", 1, RELEASE_SAFE, &out);
		assert_int_equal(mask.held.size, 0);
	}
}

TEST(frames_keep_their_shape_however_they_arrive)
{
#define FRAMES(first, second, whole) \
	"\x01\x03" first "\x89\x0d" whole "\x00\x00\x80\x7e\x00\x0a" second "\x82\x02sk"
	static const char sent[] = FRAMES("sk-", "0123456789", VALUE);
	static const char masked[] = FRAMES("***", "**********", STARS);

	for (size_t step = 1; step < sizeof sent; step++) {
		automask struct mask mask = { 0 };
		CLEANUP(websocket_free) struct websocket socket = { .mask = &mask };
		autobuf struct buf in = { 0 };
		autobuf struct buf out = { 0 };

		mask_add(&mask, VALUE);
		for (size_t at = 0; at < sizeof sent - 1; at++) {
			buf_add(&in, sent + at, 1);
			if (in.size == step || at == sizeof sent - 2)
				assert_true(websocket_pass(&socket, &in, &out));
		}
		assert_int_equal(out.size, sizeof masked - 1);
		assert_memory_equal(out.data, masked, out.size);
		buf_add(&in, "\xc1\x01z", 3);
		assert_false(websocket_pass(&socket, &in, &out));
	}
}

TEST(a_body_is_unpacked_in_bounded_steps_across_members)
{
	static const char zeros[70000];
	autobuf struct buf packed = { 0 };
	autobuf struct buf plain = { 0 };
	struct coding *coding = NULL;
	size_t total = 0;

	for (size_t member = 0; member < 2; member++) {
		coding_close(coding);
		coding = coding_open("gzip");
		buf_add(&plain, zeros, sizeof zeros);
		coding_pack(coding, &plain, true, &packed);
	}
	for (int more = 1; more; buf_consume(&plain, plain.size)) {
		more = coding_unpack(coding, &packed, &plain, 1000);
		assert_in_range(more, 0, 1);
		assert_in_range(plain.size, 0, 1000);
		total += plain.size;
	}
	assert_int_equal(total, 2 * sizeof zeros);
	assert_true(coding_is_whole(coding));
	buf_add_string(&packed, "not gzip");
	assert_int_equal(coding_unpack(coding, &packed, &plain, 1000), -1);
	coding_close(coding);
	assert_null(coding_open("br"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_value_is_masked_wherever_the_stream_is_cut_or_pauses),
		cmocka_unit_test(what_is_held_back_tells_nothing_of_the_value),
		cmocka_unit_test(frames_keep_their_shape_however_they_arrive),
		cmocka_unit_test(a_body_is_unpacked_in_bounded_steps_across_members),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
