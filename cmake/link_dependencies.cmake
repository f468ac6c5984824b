# What the static libraries link against. Both the build and the installed package read this file.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(mdsio_codecs REQUIRED IMPORTED_TARGET
                  libzstd>=1.5 liblz4 zlib libbrotlienc libbrotlidec)
pkg_check_modules(mdsio_archives REQUIRED IMPORTED_TARGET libarchive liblzma)
pkg_check_modules(mdsio_sqlite REQUIRED IMPORTED_TARGET sqlite3>=3.38)
find_package(BZip2 REQUIRED)
find_package(Snappy REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(CURL REQUIRED)
find_package(pugixml REQUIRED)
find_package(simdjson REQUIRED) # 3 or later. Asking for 3 would refuse 4.
find_package(Iconv REQUIRED)
