# discounted CENTS PERCENT
discounted() { echo $(($1 * $2 / 100)); }
