# Makes and starts a PostgreSQL server in the current folder. postgres.rs sets the variables.
set -eu
: "${programs:?}" "${port:?}" "${user:?}" "${password:?}"

new_key="-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
openssl req -x509 $new_key -subj /CN=test-root -keyout ca.key -out ca.crt
openssl req -x509 $new_key -subj /CN=test-server -keyout server.key -out server.crt \
    -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
# A request that is signed with no extensions gives a version 1 certificate, up to OpenSSL 3.1. Later
# ones must be told.
version_1=$(openssl req -help 2>&1 | grep -o -e -x509v1 | head -n 1)
if [ -n "$version_1" ]; then
    openssl req -x509v1 -config /dev/null -key server.key -subj /CN=test-old -days 2 -out version-1.crt
else
    openssl req -new -key server.key -subj /CN=test-old |
        openssl x509 -req -signkey server.key -days 2 -out version-1.crt
fi
chmod 600 server.key
echo "$password" >password

# The server refuses to run as root.
as_owner=
if [ "$(id -u)" = 0 ]; then
    chown -R nobody .
    as_owner="setpriv --reuid=nobody --regid=$(id -g nobody) --clear-groups"
fi

# Debian keeps pgbouncer in /usr/sbin.
cat >run <<END
#!/bin/sh
PATH='$programs':\$PATH:/usr/sbin exec $as_owner "\$@"
END
cat >ctl <<END
#!/bin/sh
cd '$PWD' && exec ./run pg_ctl --pgdata='$PWD/data' --log=log --silent --timeout=300 "\$@"
END
chmod +x run ctl

# SCRAM takes an unoptimised client a long time for each connection, so few tests ask for it.
./run initdb --pgdata=data --username="$user" --pwfile=password \
    --auth=md5 --encoding=UTF8 --no-locale --no-sync
cat >>data/postgresql.conf <<END
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = '$PWD'
max_connections = 300
ssl = on
ssl_cert_file = '$PWD/server.crt'
ssl_key_file = '$PWD/server.key'
END
./ctl start
