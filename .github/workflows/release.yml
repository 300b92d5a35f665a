# A tag such as v0.1.0 makes a release of the image archives and the chart.
# To push the images too, set the repository variable IMAGE_REGISTRY, such as registry.example.com/team,
# and the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  images:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: cargo xtask image --source "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --output images
      - name: Name the archives after their architecture
        run: for file in images/*.tar; do mv "$file" "${file%.tar}-${{ matrix.arch }}.tar"; done
      - uses: actions/upload-artifact@v4
        with:
          name: images-${{ matrix.arch }}
          path: images

  publish:
    needs: images
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: release
          merge-multiple: true
      - name: Push one image of both architectures for each operator
        if: vars.IMAGE_REGISTRY != ''
        env:
          REGISTRY: ${{ vars.IMAGE_REGISTRY }}
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          podman login --username "$USERNAME" --password-stdin "${REGISTRY%%/*}" <<<"$PASSWORD"
          for file in release/*-amd64.tar; do
            name=$(basename "$file" -amd64.tar)
            podman manifest create "$name"
            podman manifest add "$name" "oci-archive:release/$name-amd64.tar"
            podman manifest add "$name" "oci-archive:release/$name-arm64.tar"
            podman manifest push --all "$name" "docker://$REGISTRY/$name:${GITHUB_REF_NAME#v}"
          done
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          helm package deploy --destination release
          (cd release && sha256sum -- *.tar *.tgz >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes release/*
