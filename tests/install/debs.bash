# The package of this tree, and a later one to upgrade to. Load root first.
# shellcheck shell=bash

NEXT_VERSION=999.0.0
NEXT_DEB=$CACHE/next.deb

# An ordinary user builds this, in a copy. With other compiler flags, no program stays the same.
make_next_deb() {
	local copy status=0
	copy=$(mktemp -d)
	cp -r "$TOP"/{Makefile,README.md,cmd,lib,man,share} "$copy"
	chown -R nobody "$copy"
	setpriv --reuid nobody --regid nogroup --clear-groups env -i PATH=/usr/bin:/bin DEB_CFLAGS_APPEND='-Og -g0' \
		make -s -C "$copy" deb VERSION=$NEXT_VERSION &&
		install -D -m 644 "$copy/build/space_${NEXT_VERSION}_amd64.deb" "$NEXT_DEB" || status=$?
	rm -r "$copy"
	return "$status"
}

# Sets DEB, and builds both if they are out of date.
make_debs() {
	DEB=$(MAKEFLAGS='' make -s -C "$TOP" BUILD="$BUILD" deb | tail -n 1)
	export DEB
	test -f "$DEB"
	[[ $NEXT_DEB -nt $DEB ]] || make_next_deb
}
