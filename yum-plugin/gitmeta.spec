# `make rpm` builds this. The packages are for the distribution they are built on, since the
# folder in which Python looks differs between them.

%if 0%{?fedora} || 0%{?rhel} || 0%{?amzn} || 0%{?suse_version}
%bcond_without macros
%else
# Debian's rpmbuild has no macros for Python or systemd.
%bcond_with macros
%global __python3 /usr/bin/python3
%global python3_sitelib /usr/lib/python3/dist-packages
%global _unitdir /usr/lib/systemd/system
%global __brp_compress bash /usr/lib/rpm/brp-compress
%global debug_package %{nil}
%endif

# The plugin is built where dnf5 is the package manager. Amazon Linux 2023 calls itself Fedora 34.
%if (0%{?fedora} >= 41 || 0%{?rhel} > 10) && !0%{?amzn}
%bcond_without dnf5
%else
%bcond_with dnf5
%endif

# EL 7 has no dnf, and its rpm cannot read the dnf4 package's Supplements.
%if 0%{?rhel} && 0%{?rhel} <= 7
%bcond_with dnf4
%else
%bcond_without dnf4
%endif

# The yum 3 plugin is Python 2, which EL 8 would try to compile with Python 3.
%global _python_bytecompile_extra 0

%if %{with macros}
%global dnf5_plugindir %{_libdir}/libdnf5/plugins
%else
%global dnf5_plugindir %(pkg-config --variable=libdir libdnf5 2>/dev/null)/libdnf5/plugins
%endif

Name:           gitmeta
# `make rpm` fills in the version, from gitmeta_format/__init__.py.
Version:        0
Release:        1%{?dist}
Summary:        RPM repository metadata by git
License:        LicenseRef-unspecified
Source0:        %{name}-%{version}.tar.gz
%if %{without dnf5}
BuildArch:      noarch
%endif

%if %{with macros}
BuildRequires:  python3-devel
%if 0%{?rhel} == 7
BuildRequires:  systemd
%else
BuildRequires:  systemd-rpm-macros
%endif
%if 0%{?suse_version}
BuildRequires:  python-rpm-macros
%endif
%if %{with dnf5}
BuildRequires:  gcc-c++
BuildRequires:  libdnf5-devel >= 5.2
BuildRequires:  make
%endif
%endif

%description
With gitmeta, dnf pulls the changes to a repository's metadata from a git server
instead of downloading all of it again.

%package client
Summary:        Pull and verify RPM repository metadata from a gitmeta server
BuildArch:      noarch
# Distributions differ in what they call the package that holds this.
Requires:       /usr/bin/gpg

%description client
The gitmeta-client command, and what the plugins for all package managers share:
the client library, its settings, the switch repository and the refresh timer.

%if %{with dnf4}
%package dnf4
Summary:        The gitmeta plugin for dnf 4
BuildArch:      noarch
Requires:       %{name}-client = %{version}-%{release}
Requires:       python3-dnf
Supplements:    (%{name}-client and python3-dnf)

%description dnf4
Fills the metadata cache of dnf 4 from a gitmeta server.
%endif

%if %{with dnf5}
%package dnf5
Summary:        The gitmeta plugin for dnf5
Requires:       %{name}-client = %{version}-%{release}
Supplements:    (%{name}-client and libdnf5)

%description dnf5
Fills the metadata cache of dnf5, dnf5daemon and other users of libdnf5 from a
gitmeta server.
%endif

%package zypper
Summary:        The gitmeta plugin for zypper
BuildArch:      noarch
Requires:       %{name}-client = %{version}-%{release}
Requires:       coreutils
Requires:       libzypp >= 17.36

%description zypper
Makes a repository's metadata files from a gitmeta server's deltas, so that
zypper need not download them.

%package yum3
Summary:        The gitmeta plugin for yum 3
BuildArch:      noarch
Requires:       %{name}-client = %{version}-%{release}
Requires:       yum >= 3.4.3
Conflicts:      yum >= 4

%description yum3
Makes a repository's metadata files from a gitmeta server's deltas, so that
yum need not download them.

%prep
%setup -q

%build
cat > gitmeta-client <<'END'
#!%{__python3} -I
import sys

from gitmeta_client.cli import main

sys.exit(main())
END
# On Leap 15 that is /usr/lib.
sed -i 's,/usr/libexec/,%{_libexecdir}/,' yum-plugin/etc/gitmeta-refresh.service
%if %{with dnf5}
%{?set_build_flags}
make %{?_smp_mflags} -C yum-plugin/dnf5 PYTHON=%{__python3} VERSION=%{version}
%endif

%install
# put MODE FOLDER FILE...; the `install` of EL 7 cannot combine -D with -t.
put() {
    mode=$1 folder=%{buildroot}$2
    shift 2
    install -d "$folder"
    install -pm "$mode" -t "$folder" "$@"
}
put 755 %{_bindir} gitmeta-client
install -d %{buildroot}%{python3_sitelib}
cp -rp format/gitmeta_format yum-plugin/gitmeta_client %{buildroot}%{python3_sitelib}
cd yum-plugin
put 644 %{_sysconfdir}/dnf/plugins etc/gitmeta.conf
put 644 %{_sysconfdir}/yum.repos.d etc/gitmeta.repo
put 644 %{_datadir}/gitmeta/switch/repodata etc/switch/repodata/*
put 644 %{_unitdir} etc/gitmeta-refresh.service etc/gitmeta-refresh.timer
put 755 %{_libexecdir}/gitmeta etc/refresh
put 644 %{_mandir}/man1 man/*.1
put 644 %{_mandir}/man8 man/*.8
put 755 %{_prefix}/lib/zypp/plugins/repoverification zypper/gitmeta
put 644 %{_prefix}/lib/yum-plugins yum3/gitmeta.py
put 644 %{_sysconfdir}/yum/pluginconf.d yum3/gitmeta.conf
%if %{with dnf4}
put 644 %{python3_sitelib}/dnf-plugins dnf4/gitmeta.py
%endif
%if %{with dnf5}
put 755 %{dnf5_plugindir} dnf5/gitmeta.so
put 644 %{_sysconfdir}/dnf/libdnf5-plugins dnf5/gitmeta.conf
%endif
%if %{without macros} || 0%{?suse_version}
%{__python3} -m compileall -q -d %{python3_sitelib} %{buildroot}%{python3_sitelib}
%endif

%if %{with macros}
%post client
%systemd_post gitmeta-refresh.timer

%preun client
%systemd_preun gitmeta-refresh.timer

%postun client
%systemd_postun gitmeta-refresh.timer
%endif

%files client
%{_bindir}/gitmeta-client
%{python3_sitelib}/gitmeta_client/
%{python3_sitelib}/gitmeta_format/
%dir %{_sysconfdir}/dnf/plugins
%config(noreplace) %{_sysconfdir}/dnf/plugins/gitmeta.conf
%config(noreplace) %{_sysconfdir}/yum.repos.d/gitmeta.repo
%{_datadir}/gitmeta/
%dir %{_libexecdir}/gitmeta
%{_libexecdir}/gitmeta/refresh
%{_unitdir}/gitmeta-refresh.service
%{_unitdir}/gitmeta-refresh.timer
%{_mandir}/man1/gitmeta-client.1*
%{_mandir}/man8/dnf-gitmeta.8*

%if %{with dnf4}
%files dnf4
%{python3_sitelib}/dnf-plugins/gitmeta.py
%{python3_sitelib}/dnf-plugins/__pycache__/gitmeta.*
%endif

%if %{with dnf5}
%files dnf5
%{dnf5_plugindir}/gitmeta.so
%config(noreplace) %{_sysconfdir}/dnf/libdnf5-plugins/gitmeta.conf
%endif

%files zypper
%{_prefix}/lib/zypp/plugins/repoverification/gitmeta
%{_mandir}/man8/zypper-gitmeta.8*

%files yum3
%{_prefix}/lib/yum-plugins/gitmeta.py*
%config(noreplace) %{_sysconfdir}/yum/pluginconf.d/gitmeta.conf
%{_mandir}/man8/yum-gitmeta.8*
