#!/bin/sh
# Keeps signed repositories of apt and dnf in DIR/public, with their key in DIR/key.asc.
#   repository.sh DIR deb SUITE NAME VERSION [CONTROL [POSTINST]]
#   repository.sh DIR rpm NAME VERSION [TAGS]
#   repository.sh DIR advisory NAME VERSION
#   repository.sh DIR index SUITE
# A package has one file, /usr/share/NAME, which holds its version.
set -eu
cd "$1"
verb=$2
shift 2
export GNUPGHOME="$PWD/gnupg" HOME="$PWD"
trap 'gpgconf --kill all' EXIT
umask 022
if [ ! -d gnupg ]; then
  mkdir -m 700 gnupg
  gpg --quiet --batch --passphrase '' --quick-generate-key tests rsa2048 sign never
  gpg --export --armor >key.asc
fi

index() (
  cd "public/$1"
  for file in *.deb; do
    dpkg-deb --field "$file" | grep .
    printf 'Filename: %s\nSize: %s\nSHA256: %s\n\n' "$file" "$(wc -c <"$file")" "$(sha256sum <"$file" | cut -c-64)"
  done >Packages
  printf 'Date: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru)" "$(sha256sum <Packages | cut -c-64)" "$(wc -c <Packages)" |
    gpg --batch --yes --clearsign --output InRelease
)

case $verb in
deb)
  rm -rf tree
  mkdir -p tree/DEBIAN tree/usr/share "public/$1"
  echo "$3" >"tree/usr/share/$2"
  printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: tests\nDescription: test\n%s\n' "$2" "$3" "${4:-}" >tree/DEBIAN/control
  printf '#!/bin/sh -e\n%s\n' "${5:-}" | install /dev/stdin tree/DEBIAN/postinst
  dpkg-deb --root-owner-group --build tree "public/$1" >/dev/null
  index "$1"
  ;;
index) index "$1" ;;
rpm)
  cat >spec <<SPEC
Name: $1
Version: $2
Release: 1
Summary: test
License: none
BuildArch: noarch
${3:-}
%description
%install
mkdir -p %{buildroot}/usr/share && echo $2-1 >%{buildroot}/usr/share/$1
%files
/usr/share/$1
SPEC
  rpmbuild --quiet -bb --define "_rpmdir $PWD/public/rpm" spec
  rpmsign --define '_gpg_name tests' --define "__gpg $(command -v gpg)" --addsign "public/rpm/noarch/$1-$2-1.noarch.rpm" >/dev/null
  createrepo_c --quiet public/rpm
  ;;
advisory)
  printf '<updates><update type="security"><id>A</id><pkglist><collection>%s</collection></pkglist></update></updates>' \
    "<package name=\"$1\" epoch=\"0\" version=\"$2\" release=\"1\" arch=\"noarch\"/>" >updateinfo.xml
  modifyrepo_c updateinfo.xml public/rpm/repodata
  ;;
esac
