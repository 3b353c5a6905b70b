. ./price.sh
check() {
  got=$(discounted "$1" "$2")
  if [ "$got" -eq "$3" ]; then
    echo "ok: $2% off $1 is $got"
  else
    echo "FAILED: $2% off $1 is $3, not $got"
    exit 1
  fi
}
check 1000 50 500
check 1000 10 900
check 250 0 250
