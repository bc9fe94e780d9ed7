name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

env:
  RUST: "1.95"

concurrency:
  group: release-${{ github.ref }}

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      # In Debian 12, since a binary needs about the glibc that it was built with, and a runner's is always recent.
      - name: Build for Linux
        if: runner.os == 'Linux'
        run: |
          docker run --rm --user "$(id -u):$(id -g)" --volume "$PWD:/src" --workdir /src "rust:$RUST-bookworm" \
            sh -c 'scripts/release.sh && scripts/image-root.sh'
          needed=$(readelf --version-info "target/packages/tollgate-linux-$(uname -m)" | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -1)
          dpkg --compare-versions "${needed#GLIBC_}" le 2.35
      - name: Build for macOS
        if: runner.os == 'macOS'
        env:
          # Without it, the C parts are built for the runner's own version.
          MACOSX_DEPLOYMENT_TARGET: "11.0"
        run: rustup default "$RUST" && scripts/release.sh
      - name: Check that the tag is the version
        run: test "$(target/dist/tollgate --version)" = "tollgate ${GITHUB_REF_NAME#v}"
      - name: Build the image
        if: runner.os == 'Linux'
        run: |
          tag=tollgate:$(dpkg --print-architecture)
          docker build --file Containerfile --tag "$tag" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm "$tag" --version
          docker save --output "target/packages/image-$RUNNER_ARCH.tar" "$tag"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: release-${{ matrix.runner }}
          path: |
            target/packages/tollgate-*
            target/packages/image-*

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write # the release
      packages: write # the image and the chart
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: {pattern: "release-*", merge-multiple: true, path: dist}
      - name: Push the image and the chart
        env:
          # The variable IMAGE_REPOSITORY and the secrets REGISTRY_USER and REGISTRY_TOKEN choose another registry.
          IMAGE: ${{ vars.IMAGE_REPOSITORY || format('ghcr.io/{0}', github.repository) }}
          REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
        run: |
          image=${IMAGE,,} version=${GITHUB_REF_NAME#v}
          if [[ $image != ghcr.io/* && $REGISTRY_TOKEN == ghs_* ]]; then
            echo "::error::set the secrets REGISTRY_USER and REGISTRY_TOKEN for ${image%%/*}"
            exit 1
          fi
          docker login --username "$REGISTRY_USER" --password-stdin "${image%%/*}" <<<"$REGISTRY_TOKEN"
          for file in dist/image-*; do docker load --input "$file"; done
          for processor in amd64 arm64; do
            docker tag "tollgate:$processor" "$image:$version-$processor"
            docker push "$image:$version-$processor"
          done
          docker buildx imagetools create --tag "$image:$version" "$image:$version"-{amd64,arm64}

          sed -i "s|^  repository: tollgate$|  repository: $image|" charts/tollgate/values.yaml
          helm package charts/tollgate --version "$version" --app-version "$version" --destination dist
          helm registry login --username "$REGISTRY_USER" --password-stdin "${image%%/*}" <<<"$REGISTRY_TOKEN"
          helm push "dist/tollgate-$version.tgz" "oci://${image%/*}/charts"
      - name: Publish the release
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum tollgate-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes tollgate-* SHA256SUMS
