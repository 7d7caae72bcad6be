# mgcv's fits, with its convergence tightened, to data sets that come with R (datasets, MASS, nlme: GPL-2 or later).
# The data are stored with the results. Run from the project root.
suppressMessages(library(mgcv))

air <- na.omit(airquality)
air$day <- air$Day + 30.5 * (air$Month - 5)
births <- MASS::birthwt[c("low", "age", "lwt", "smoke", "race", "bwt")]
births$race <- factor(births$race, labels = c("a", "b", "c"))
growth <- with(nlme::Orthodont, data.frame(distance, age, Sex = as.character(Sex), Subject = as.character(Subject)))
chicks <- with(subset(ChickWeight, Time %% 4 == 0), data.frame(
  weight, Time, Chick = paste0("c", Chick), Diet = paste0("d", Diet)))
data <- list(
  air = air, births = births, growth = growth, chicks = chicks, trees = trees, mcycle = MASS::mcycle,
  quakes = quakes[seq(1, 1000, 4), ], topo = MASS::topo, menarche = MASS::menarche,
  nottem = data.frame(temp = c(nottem), month = rep(1:12, 20), year = rep(1920:1939, each = 12)),
  discoveries = data.frame(count = c(discoveries), year = 1860:1959),
  cars = transform(mtcars[c("mpg", "wt", "hp", "qsec", "carb", "disp")], share = mpg / 40)
)
data <- lapply(data, function(d) { d[] <- lapply(d, function(v) if (is.character(v)) factor(v) else v); d })
families <- list(gaussian = gaussian, poisson = poisson, binomial = binomial, gamma = Gamma, quasipoisson = quasipoisson,
                 inverse_gaussian = inverse.gaussian, negative_binomial = nb, tweedie = tw, beta = betar)

case <- function(set, formula, family = "gaussian", link = NULL, method = "REML", weights = NULL, ...) {
  d <- data[[set]]
  d$prior <- if (is.null(weights)) 1 else d[[weights]]
  typed <- gsub("by = ordered(Diet)", "by = step", formula, fixed = TRUE)
  if (typed != formula) d$step <- ordered(d$Diet)
  tight <- gam.control(epsilon = 1e-10, newton = list(conv.tol = 1e-9))
  fit <- gam(as.formula(typed), do.call(families[[family]], as.list(c(link = link))), d, weights = prior,
             method = sub("GCV", "GCV.Cp", method), control = tight, ...)
  rows <- round(seq(1, nrow(d), length.out = 8))
  at <- predict(fit, d[rows, ], se.fit = TRUE)
  wide <- if (method != "GCV") predict(fit, d[rows, ], se.fit = TRUE, unconditional = TRUE)$se.fit
  s <- summary(fit)
  list(data = set, formula = formula, options = c(list(family = family, method = method), link = link, weights = weights, list(...)),
       rows = rows - 1, eta = c(unname(at$fit)), se = c(unname(at$se.fit)), unconditional = c(unname(wide)),
       smooths = unname(s$s.table), coef = I(unname(s$p.coeff)), sp = I(unname(fit$sp)), criterion = unname(fit$gcv.ubre),
       scale = fit$sig2, deviance = deviance(fit), r_squared = s$r.sq, explained = s$dev.expl,
       loglik = c(logLik(fit)), df = attr(logLik(fit), "df"),
       shape = if (!is.null(fit$family$getTheta)) fit$family$getTheta(TRUE),
       concurvity = if (set == "air") unname(t(concurvity(fit)[, -1, drop = FALSE])),
       k_index = if (set == "topo") I(unname(k.check(fit)[, 3])))
}

cases <- list(
  case("mcycle", "accel ~ s(times)"),
  case("mcycle", "accel ~ s(times, k = 20, bs = 'ps')"),
  case("mcycle", "accel ~ s(times, k = 15, bs = 'cr')", method = "GCV"),
  case("mcycle", "accel ~ s(times, k = 15, m = 3)", method = "ML"),
  case("mcycle", "accel ~ s(times, bs = 'cr')", gamma = 1.6),
  case("air", "log(Ozone) ~ s(Solar.R) + s(Wind) + s(Temp)"),
  case("air", "log(Ozone) ~ s(Solar.R, bs = 'cr') + s(Wind, bs = 'cr') + s(day, bs = 'cr') + Temp", select = TRUE),
  case("air", "log(Ozone) ~ s(Solar.R, bs = 'ts') + s(Wind, bs = 'ts') + s(Temp, fx = TRUE, k = 4)"),
  case("air", "log(Ozone) ~ s(Wind, sp = 0.1) + s(Temp)", weights = "Month"),
  case("air", "Ozone ~ te(Wind, Temp) + s(Solar.R)", "gamma", "log"),
  case("air", "Ozone ~ s(Wind) + s(Temp)", "gamma", weights = "Month"),
  case("air", "Ozone ~ s(Wind, k = 6) + s(Temp, k = 6)", "gamma", "log", method = "GCV"),
  case("air", "Ozone ~ s(Wind) + s(Temp)", "gaussian", "log"),
  case("air", "Ozone ~ s(Wind) + s(Temp)", "tweedie"),
  case("air", "Ozone ~ s(Wind) + s(Temp)", "quasipoisson"),
  case("air", "log(Ozone) ~ s(Wind) + s(Temp) + ti(Wind, Temp)"),
  case("air", "log(Ozone) ~ s(Wind) + te(Wind, Temp)"),
  case("air", "log(Ozone) ~ s(Wind, bs = 'cr', k = 5) + te(Wind, Temp)"),
  case("air", "log(Ozone) ~ te(Wind, Temp, Solar.R, k = c(3, 4, 3))"),
  case("air", "log(Ozone) ~ te(Wind, Temp, bs = c('ps', 'tp'), k = c(5, 4))", select = TRUE),
  case("air", "log(Ozone) ~ s(Temp) + s(Wind, by = Solar.R)"),
  case("trees", "Volume ~ s(Girth) + s(Height)", "gamma", "log"),
  case("trees", "Volume ~ s(Girth, k = 5) + Height", "inverse_gaussian", "log"),
  case("topo", "z ~ s(x, y, k = 25)"),
  case("quakes", "stations ~ s(long, lat) + s(mag) + s(depth, bs = 'cr')", "poisson"),
  case("quakes", "stations ~ s(mag) + s(depth)", "negative_binomial"),
  case("quakes", "stations ~ te(long, lat, depth, d = c(2, 1), k = c(8, 4)) + s(mag)", "poisson", method = "ML"),
  case("nottem", "temp ~ s(month, bs = 'cc') + s(year, bs = 'cr')", knots = list(month = c(0.5, 12.5))),
  case("discoveries", "count ~ s(year, bs = 'cr')", "poisson"),
  case("discoveries", "count ~ s(year, bs = 'cs')", "poisson"),
  case("discoveries", "count ~ s(year, bs = 'cr')", "poisson", method = "GCV"),
  case("discoveries", "count ~ s(year, bs = 'cr')", "poisson", "sqrt"),
  case("births", "low ~ s(age) + s(lwt) + smoke + race", "binomial"),
  case("births", "bwt ~ race + s(age, by = race, k = 5) + s(lwt)"),
  case("menarche", "cbind(Menarche, Total - Menarche) ~ s(Age)", "binomial", "cloglog"),
  case("growth", "distance ~ Sex + s(age, k = 4) + s(Subject, bs = 're')"),
  case("chicks", "log(weight) ~ s(Time, k = 5) + s(Chick, bs = 're') + s(Time, Chick, bs = 're')"),
  case("chicks", "weight ~ Diet + s(Time, k = 5) + s(Time, by = ordered(Diet), k = 5)", "gamma", "log"),
  case("cars", "share ~ s(wt, k = 5) + s(hp, k = 5)", "beta"),
  case("cars", "carb ~ s(hp, k = 5) + offset(log(wt))", "poisson")
)
jsonlite::write_json(list(data = lapply(data, as.list), cases = cases), "tests/reference/additive.json",
                     digits = I(10), auto_unbox = TRUE, null = "null", na = "null")
