name: keepermig
arch: ${ARCH}
version: ${VERSION}
section: database
priority: optional
maintainer: The keepermig authors
license: Apache-2.0
description: Inspect, clean and move the Keeper state of ClickHouse S3Queue tables
contents:
  - { src: "dist/keepermig_linux_${ARCH}", dst: /usr/bin/keepermig, expand: true }
  - { src: dist/keepermig.1.gz, dst: /usr/share/man/man1/keepermig.1.gz }
  - { src: dist/keepermig.bash, dst: /usr/share/bash-completion/completions/keepermig }
  - { src: dist/keepermig.zsh, dst: /usr/share/zsh/vendor-completions/_keepermig, packager: deb }
  - { src: dist/keepermig.zsh, dst: /usr/share/zsh/site-functions/_keepermig, packager: rpm }
  - { src: dist/keepermig.fish, dst: /usr/share/fish/vendor_completions.d/keepermig.fish }
  - { src: LICENSE, dst: /usr/share/doc/keepermig/copyright }
  - { src: deploy/alerts.yml, dst: /usr/share/doc/keepermig/alerts.yml }
  - { src: deploy/dashboard.json, dst: /usr/share/doc/keepermig/dashboard.json }
